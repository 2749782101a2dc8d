// Gets at the bytes of a chosen file.

const UNCUT = /\.(gz|xlsx|json|parquet)$/i;
// A cell in quotes, which the end of the text may cut short, or else the end of a line.
const QUOTED_OR_LINE_END = /(?<![^,;\t|\r\n]) *"[^"]*(?:""[^"]*)*"?|(\r\n?|\n)/g;

/** A browser keeps a page from reading a file that was saved after it was chosen. */
export class FileChanged extends Error {
  constructor() {
    super("the file has changed or moved since you chose it");
  }
}

/** Read here and not while it is sent, where a changed file would look like a service that is down. */
export const bytesOf = (blob) =>
  blob.arrayBuffer().catch(() => {
    throw new FileChanged();
  });

/** Only text can be cut, and a compressed file or a list in JSON is none. */
export const canCut = (file) => !UNCUT.test(file.name);

/** The whole rows among the first bytes. A line may end within a quoted cell. */
export async function firstRows(file, size) {
  const bytes = new Uint8Array(await bytesOf(file.slice(0, size)));
  const units = { 0xff: "utf-16le", 0xfe: "utf-16be" }[bytes[0]];
  // Each of these encodings gives one character for each unit, so places in the text are places in the file.
  const text = new TextDecoder(units ?? "latin1", { ignoreBOM: true }).decode(bytes);
  let end = text.length;
  for (const match of text.matchAll(QUOTED_OR_LINE_END)) if (match[1]) end = match.index + match[1].length;
  return bytes.subarray(0, units ? 2 * end : end);
}
