//! Rows as chunks, and those that come with the write lock.

use std::ops::Range;

use tokio_postgres::Row;

use super::database::{column, malformed_row};
use crate::Result;
use crate::chunk::{Chunk, Header};
use crate::key::Tag;

/// Answers what a writer asks while it catches up. It is valid only under the lock.
pub struct Tail {
    pub last: Option<Header>,
    /// The first chunks that the writer had not seen.
    pub news: Vec<Chunk>,
}

impl Tail {
    pub fn header_at(&self, index: u64) -> Option<Header> {
        let last = self.last.iter().filter(|last| last.range.start <= index);
        let news = self.news.iter().map(|chunk| &chunk.header).filter(|header| header.range.contains(&index));
        last.chain(news).next().cloned()
    }

    pub fn page(&self, starts: &Range<u64>) -> Option<Vec<Chunk>> {
        let from = self.news.iter().position(|chunk| chunk.header.range.start == starts.start)?;
        Some(self.news[from..].iter().take_while(|chunk| chunk.header.range.start < starts.end).cloned().collect())
    }
}

pub fn header(row: &Row) -> Result<Header> {
    Ok(Header::stored(column(row, 0)?, column(row, 1)?, column(row, 2)?, tag(row, 3)?).ok_or_else(malformed_row)?)
}

/// Ends before a malformed row. The next page then fails at once, which locates the damage.
pub fn chunks(rows: &[Row]) -> Result<Vec<Chunk>> {
    let mut page = Vec::with_capacity(rows.len());
    for row in rows {
        match chunk(row) {
            Err(_) if !page.is_empty() => break,
            chunk => page.push(chunk?),
        }
    }
    Ok(page)
}

fn chunk(row: &Row) -> Result<Chunk> {
    Ok(Chunk { header: header(row)?, seal: tag(row, 4)?, lines: column(row, 5)? })
}

fn tag(row: &Row, index: usize) -> Result<Tag> {
    Ok(column::<&[u8]>(row, index)?.try_into().map_err(|_| malformed_row())?)
}
