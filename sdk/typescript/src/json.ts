/** JSON that keeps every digit of an integer, and hides nothing. */

import { AssentError } from "./errors.js";

export function encode(value: unknown): string {
  try {
    return JSON.stringify(value ?? null, (_, item: unknown) => plain(item));
  } catch (cause) {
    throw new AssentError(`Assent cannot be shown this exactly: ${String(cause)}`, { cause });
  }
}

export function decode(text: string): unknown {
  return JSON.parse(text, (_, item: unknown, { source = "" }: { source?: string } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(item) ? BigInt(source) : item,
  );
}

/** JSON.stringify alone would turn a Map into `{}` and NaN into `null`, and a reviewer would approve that. */
function plain(item: unknown): unknown {
  // eslint-disable-next-line @typescript-eslint/no-unsafe-call -- the linter needs TypeScript 6, which lacks rawJSON
  if (typeof item === "bigint") return JSON.rawJSON(item.toString());
  const kind = Object.prototype.toString.call(item).slice(8, -1);
  if (["Object", "Array", "String", "Boolean", "Null", "Undefined"].includes(kind) || Number.isFinite(item)) return item;
  throw new TypeError(`this ${kind} is not JSON; convert it with the option \`args\``);
}
