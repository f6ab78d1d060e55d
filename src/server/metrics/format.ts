type Labels = Record<string, string>;

const ESCAPES: Record<string, string> = { "\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": " " };

const quoted = (text: string): string =>
  `"${text.toWellFormed().replace(/[\\"\n\r]/g, (found) => ESCAPES[found] ?? "")}"`;

const safeName = (text: string): string => text.replace(/\W/g, "_");

/** Prometheus' text format, in which the samples of one metric have to be listed together. */
export class Exposition {
  readonly #families = new Map<string, string[]>();

  /** A value that is not known has no sample, since a zero would pass for one. */
  gauge(name: string, help: string, value: number | boolean | null | undefined, labels: Labels = {}): void {
    if (value != null) this.#add("gauge", name, help, Number(value), labels);
  }

  counter(name: string, help: string, value: number, labels: Labels): void {
    this.#add("counter", `${name}_total`, help, value, labels);
  }

  toString(): string {
    return `${[...this.#families.values()].flat().join("\n")}\n`;
  }

  #add(type: string, shortName: string, help: string, value: number, labels: Labels): void {
    const name = `tidemark_${safeName(shortName)}`;
    const lines = this.#families.get(name) ?? [`# HELP ${name} ${help}`, `# TYPE ${name} ${type}`];
    const pairs = Object.entries(labels).map(([label, text]) => `${safeName(label)}=${quoted(text)}`);
    lines.push(`${name}${pairs.length > 0 ? `{${pairs}}` : ""} ${value}`);
    this.#families.set(name, lines);
  }
}
