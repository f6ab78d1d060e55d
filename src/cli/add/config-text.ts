// Inserts code into the text of a config. It never changes or removes what is there.
import { parse } from "@babel/parser";
import type { ArrayExpression, ImportDeclaration, Node, ObjectExpression, Statement } from "@babel/types";
import { sortBy } from "es-toolkit";

type Span = { start: number; end: number };

const spanOf = (node: Node): Span => node as Span;

const LINE_END = /\r\n|\n|\r/;

/**
 * Lines are given as `add` prints them, and written with the file's own indentation, quotes and line ends.
 *
 * @example
 * const config = new ConfigText(text);
 * config.addToList("sources", ["evm({ … }),"]);
 * config.addImports(["evm"]);
 * writeFileSync(file, config.toString());
 */
export class ConfigText {
  readonly #text: string;
  readonly #statements: Statement[];
  readonly #root: ObjectExpression;
  readonly #lineEnd: string;
  readonly #indent: string;
  readonly #insertions: { at: number; text: string }[] = [];

  constructor(text: string) {
    this.#text = text;
    this.#lineEnd = LINE_END.exec(text)?.[0] ?? "\n";
    this.#indent = /^[ \t]+(?=[^\s*])/m.exec(text)?.[0] ?? "  ";
    const options = { sourceType: "module", createParenthesizedExpressions: true, errorRecovery: true } as const;
    this.#statements = parse(text, { ...options, plugins: ["typescript"] }).program.body;
    const exported = this.#statements.find((statement) => statement.type === "ExportDefaultDeclaration");
    const root = this.#optionsOf(exported?.declaration);
    if (!root) throw new Error("it does not end with export default defineConfig({ … })");
    this.#root = root;
  }

  addSeries(sourceId: string, lines: readonly string[]): void {
    const sources = this.#list(this.#root, "sources").elements.map((element) => this.#optionsOf(element));
    const source = sources.find((options) => {
      const id = options && this.#valueOf(options, "id");
      return id?.type === "StringLiteral" && id.value === sourceId;
    });
    if (!source) throw new Error(`the source "${sourceId}" is not written out in it`);
    this.#append(this.#list(source, "series"), lines);
  }

  /** Makes the list if the config has none. */
  addToList(name: "sources" | "derived", lines: readonly string[]): void {
    const mayBeSpreadIn = this.#root.properties.some(({ type }) => type === "SpreadElement") && name === "sources";
    if (this.#valueOf(this.#root, name) || mayBeSpreadIn) this.#append(this.#list(this.#root, name), lines);
    else this.#append(this.#root, [`${name}: [`, ...lines.map((line) => `  ${line}`), "],"]);
  }

  /** They join the import of `defineConfig`, or else get a line of their own. */
  addImports(names: readonly string[]): void {
    const imports = this.#imports();
    const lacking = names.filter((name) => !imports.some((one) => binds(one, name))).sort();
    if (lacking.length === 0) return;
    const specifiers = imports.find((one) => binds(one, "defineConfig"))?.specifiers ?? [];
    const last = specifiers.at(-1);
    if (!last) {
      const line = this.#restyle(`import { ${lacking.join(", ")} } from "tidemark";`);
      this.#insert(spanOf(this.#statements[0] as Node).start, line + this.#lineEnd);
      return;
    }
    const { start, end } = spanOf(last);
    const separator = this.#startsLine(start) ? `,${this.#lineEnd}${this.#indentAt(start)}` : ", ";
    for (const name of lacking) {
      const next = specifiers.find(({ local }) => local.name.localeCompare(name, "en") > 0);
      if (next) this.#insert(spanOf(next).start, name + separator);
      else this.#insert(end, separator + name);
    }
  }

  toString(): string {
    const insertions = sortBy(this.#insertions, ["at"]);
    const pieces = insertions.map(({ at, text }, index) => this.#text.slice(insertions[index - 1]?.at, at) + text);
    return pieces.join("") + this.#text.slice(insertions.at(-1)?.at);
  }

  #imports(): ImportDeclaration[] {
    return this.#statements.filter((statement) => statement.type === "ImportDeclaration");
  }

  /** Looks through brackets, type assertions and the file's own constants. */
  #resolve(node: Node | null | undefined): Node | undefined {
    switch (node?.type) {
      case "ParenthesizedExpression":
      case "TSAsExpression":
      case "TSSatisfiesExpression":
        return this.#resolve(node.expression);
      case "Identifier": {
        const constant = this.#statements
          .map((statement) => (statement.type === "ExportNamedDeclaration" ? statement.declaration : statement))
          .flatMap((statement) => (statement?.type === "VariableDeclaration" ? statement.declarations : []))
          .find(({ id }) => id.type === "Identifier" && id.name === node.name);
        return this.#resolve(constant?.init) ?? node;
      }
      default:
        return node ?? undefined;
    }
  }

  /** The object in a call such as `evm({ … })`. */
  #optionsOf(node: Node | null | undefined): ObjectExpression | undefined {
    const found = this.#resolve(node);
    if (found?.type === "CallExpression") return this.#optionsOf(found.arguments[0]);
    return found?.type === "ObjectExpression" ? found : undefined;
  }

  #valueOf({ properties }: ObjectExpression, name: string): Node | undefined {
    const property = properties
      .filter((property) => property.type === "ObjectProperty")
      .findLast(
        ({ key }) => (key.type === "Identifier" ? key.name : key.type === "StringLiteral" && key.value) === name,
      );
    return this.#resolve(property?.value);
  }

  #list(object: ObjectExpression, name: string): ArrayExpression {
    const list = this.#valueOf(object, name);
    if (list?.type === "ArrayExpression") return list;
    throw new Error(`its ${name} are not a list that is written out in it, as in ${name}: [ … ]`);
  }

  #append(list: ArrayExpression | ObjectExpression, lines: readonly string[]): void {
    const last = (list.type === "ArrayExpression" ? list.elements : list.properties).at(-1);
    if (last && list.extra?.trailingComma === undefined) this.#insert(spanOf(last).end, ",");

    const { start, end } = spanOf(list);
    const outer = this.#indentAt(start);
    const lastStart = last ? spanOf(last).start : start;
    const inner = last && this.#startsLine(lastStart) ? this.#indentAt(lastStart) : outer + this.#indent;
    const added = lines.map((line) => inner + this.#restyle(line) + this.#lineEnd).join("");
    const bracket = end - 1;
    if (this.#startsLine(bracket)) this.#insert(bracket - this.#lineUpTo(bracket).length, added);
    else this.#insert(bracket, this.#lineEnd + added + outer);
  }

  #restyle(line: string): string {
    const indented = line.replace(/^( {2})+/, (spaces) => this.#indent.repeat(spaces.length / 2));
    if (!String(this.#imports()[0]?.source.extra?.raw).startsWith("'")) return indented;
    return indented.replace(/"((?:[^"\\]|\\.)*)"/g, (whole, text) => (/['\\]/.test(text) ? whole : `'${text}'`));
  }

  #insert(at: number, text: string): void {
    this.#insertions.push({ at, text });
  }

  #lineUpTo(at: number): string {
    return this.#text.slice(0, at).split(LINE_END).at(-1) ?? "";
  }

  #indentAt(at: number): string {
    return /^[ \t]*/.exec(this.#lineUpTo(at))?.[0] ?? "";
  }

  #startsLine(at: number): boolean {
    return this.#lineUpTo(at).trim() === "";
  }
}

const binds = ({ specifiers }: ImportDeclaration, name: string): boolean =>
  specifiers.some(({ local }) => local.name === name);
