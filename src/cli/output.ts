/** Chains and nodes supply some of what is printed, and must not be able to steer the terminal. */
export const replaceControls = (text: string): string => text.replace(/[^\P{Cc}\n\t]/gu, "\uFFFD");

export const print = (text: string): void => void process.stdout.write(`${replaceControls(text)}\n`);

/** For errors, notes and progress, so that standard output holds the result alone. */
export const printError = (text: string): void => void process.stderr.write(`${replaceControls(text)}\n`);

export const count = (value: number): string => Math.round(value).toLocaleString("en-US");

export const counted = (value: number, noun: string, plural = `${noun}s`): string =>
  `${count(value)} ${value === 1 ? noun : plural}`;

export function columns(rows: readonly (readonly string[])[]): string {
  const columnWidth = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const lines = rows.map((row) => row.map((cell, column) => cell.padEnd(columnWidth(column))).join("  "));
  return lines.map((line) => line.trimEnd()).join("\n");
}

/** Ends a command: its result as JSON or in words, and exit code 1 if `ok` is false. */
export function report(options: { json?: boolean }, result: object, inWords: () => void): void {
  if (options.json) process.stdout.write(`${JSON.stringify(result, null, 2)}\n`);
  else inWords();
  if ("ok" in result && !result.ok) process.exitCode = 1;
}
