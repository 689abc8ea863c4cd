/** Parses JSON. A number that a JavaScript number would round or respell stays as written, as a RawJSON. */
export function parseExact(text: string): unknown {
  // eslint-disable-next-line no-restricted-properties -- the reviver keeps numbers exact
  return JSON.parse(text, (_key, value, { source }) =>
    typeof value === 'number' && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

/** Writes a value as indented JSON. */
export function pretty(value: unknown): string {
  return JSON.stringify(value ?? null, null, 2);
}

/** Reports whether a parsed value is a JSON object. */
export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);
}
