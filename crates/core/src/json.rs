//! JSON with one reading and one spelling, and of a size that can be held and recorded.

mod canonical;
mod stored;

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

pub use self::canonical::canonical;
pub use self::stored::stored;
use crate::text::shorten;

/// Leaves room for the record that wraps a value.
const MAX_DEPTH: usize = 100;
/// In memory, two bytes of text can become 32, and an object takes about 600.
const MAX_VALUES: u32 = 2_000_000;
const MAX_OBJECTS: u32 = 250_000;

/// Refuses what two readers could understand differently: a repeated key, or an integer beyond 64 bits.
pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    read_whole(bytes, true)
}

/// For text that is not passed on as it came. Of two equal keys the later counts, and a long integer is rounded.
pub fn parse_loosely(bytes: &[u8]) -> serde_json::Result<Value> {
    read_whole(bytes, false)
}

/// [`parse_loosely`] for one field, through `deserialize_with`.
pub fn loosely<'de, D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
    read(from, false)
}

fn read_whole(bytes: &[u8], is_strict: bool) -> serde_json::Result<Value> {
    let mut from = serde_json::Deserializer::from_slice(bytes);
    let value = read(&mut from, is_strict)?;
    from.end().map(|()| value)
}

fn read<'de, D: Deserializer<'de>>(from: D, is_strict: bool) -> Result<Value, D::Error> {
    Builder { is_strict, depth: 0, values: &Cell::new(0), objects: &Cell::new(0) }.deserialize(from)
}

#[derive(Clone, Copy)]
struct Builder<'a> {
    is_strict: bool,
    depth: usize,
    values: &'a Cell<u32>,
    objects: &'a Cell<u32>,
}

impl Builder<'_> {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        match self.depth {
            MAX_DEPTH => Err(E::custom(format_args!("it is nested over {MAX_DEPTH} levels deep"))),
            depth => Ok(Self { depth: depth + 1, ..self }),
        }
    }
}

fn count<E: de::Error>(seen: &Cell<u32>, limit: u32, what: &str) -> Result<(), E> {
    match seen.replace(seen.get() + 1) < limit {
        true => Ok(()),
        false => Err(E::custom(format_args!("it holds over {limit} {what}; send less at once"))),
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        count(self.values, MAX_VALUES, "values")?;
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        // Longer integers arrive here already rounded, so two different ids would look alike.
        if self.is_strict && value.abs() >= i64::MAX as f64 {
            return Err(E::custom("a number this large loses digits; send it as a string"));
        }
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let (inner, mut list) = (self.deeper()?, Vec::new());
        while let Some(item) = items.next_element_seed(inner)? {
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        count(self.objects, MAX_OBJECTS, "objects")?;
        let (inner, mut object) = (self.deeper()?, Map::new());
        while let Some(key) = entries.next_key::<String>()? {
            if self.is_strict && object.contains_key(&key) {
                return Err(de::Error::custom(format_args!("the key {:?} appears twice", shorten(&key, 100))));
            }
            object.insert(key, entries.next_value_seed(inner)?);
        }
        Ok(object.into())
    }
}
