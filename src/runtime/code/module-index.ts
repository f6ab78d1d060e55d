// A bundled module as a list of its top-level parts, with the names that each defines and uses.
import { type AnyNode, type Options, Parser, parse } from "acorn";
import { findReferences, isFunction, memberName, type Reference } from "./references.ts";

const OPTIONS: Options = { ecmaVersion: "latest", sourceType: "module" };

/** One declared function, class or variable, one import, or one other statement. */
export interface Part {
  /** Where its whole statement lies in the module, and its place among that statement's parts. */
  start: number;
  end: number;
  place: number;
  /** None for a statement that is there for its effect. */
  defines: string[];
  /** Its value is written out as a string or number, which nothing can change. */
  isPrimitive: boolean;
  /** The function whose result it is. */
  madeBy: string | undefined;
  /** The module that it is imported from. */
  from: string | undefined;
  /** One of its functions may change an object that it is given. */
  changesArguments: boolean;
}

/** A part's use of a top-level or global name. */
export interface Mention extends Pick<Reference, "use" | "deferred" | "passedTo"> {
  part: Part;
  /** Its place among the part's references. */
  index: number;
  /** It is within a call. If not, the part's value may hold the very same object. */
  inCall: boolean;
}

/** What a part has to be compared by: its names apart from its value, however the bundler has declared them. */
export interface Syntax {
  node: AnyNode;
  target?: AnyNode;
  value?: AnyNode | null;
  from?: string;
}

function someAncestor({ ancestors }: Reference, test: (node: AnyNode) => boolean): boolean {
  for (let at = ancestors; at; at = at.above) if (test(at.node)) return true;
  return false;
}

/** The statements of a module that esbuild has wrapped to be run on first use: `var init_a = __esm({ "a.js"() {…} })`. */
function wrappedStatements(value: AnyNode | null | undefined, wrapper: string | undefined): AnyNode[] | undefined {
  if (value?.type !== "CallExpression" || value.callee.type !== "Identifier" || value.callee.name !== wrapper) return;
  const [argument] = value.arguments;
  const [property] = argument?.type === "ObjectExpression" ? argument.properties : [];
  const run = property?.type === "Property" ? property.value : argument;
  if (isFunction(run) && run && "body" in run) return (run.body as { body?: AnyNode[] }).body;
}

export class ModuleIndex {
  readonly text: string;
  readonly parts: Part[] = [];
  readonly definitions = new Map<string, Part[]>();
  readonly mentions = new Map<string, Mention[]>();
  readonly exported = new Set<string>();
  /** The names that the bundle has for esbuild's `__esm` and `__name`. */
  #wrapper: string | undefined;
  #namer: string | undefined;
  readonly #parsed = new Map<Part, Syntax & { references: Reference[] }>();

  /** Keeps no syntax tree: that of a whole Worker would take much of its memory. */
  constructor(text: string) {
    this.text = text;
    const add = (statement: AnyNode) => this.#add(statement);
    type Internals = new (...args: never[]) => { parseStatement(...args: unknown[]): AnyNode };
    class StatementParser extends (Parser as unknown as Internals) {
      override parseStatement(context: unknown, isTopLevel: unknown, exports: unknown): AnyNode {
        const statement = super.parseStatement(context, isTopLevel, exports);
        if (!isTopLevel) return statement;
        add(statement);
        return { type: "EmptyStatement", start: statement.start, end: statement.end };
      }
    }
    (StatementParser as unknown as typeof Parser).parse(text, OPTIONS);
  }

  /** The part, parsed again. Positions in it count from the part's `start`. */
  syntax(part: Part): Syntax & { references: Reference[] } {
    const known = this.#parsed.get(part);
    if (known) return known;
    const [statement] = parse(this.text.slice(part.start, part.end), OPTIONS).body;
    const syntax = this.#split(statement as AnyNode)[part.place] as Syntax;
    const parsed = { ...syntax, references: findReferences(syntax.node) };
    this.#parsed.set(part, parsed);
    return parsed;
  }

  /** The `f` of `__name(f, "f")`, which wrangler has esbuild put around every function. */
  unnamed(node: AnyNode): AnyNode | undefined {
    const isNaming = node.type === "CallExpression" && node.callee.type === "Identifier";
    return isNaming && (node.callee as { name: string }).name === this.#namer ? node.arguments[0] : undefined;
  }

  #split(node: AnyNode): Syntax[] {
    const each = (nodes: readonly AnyNode[]) => nodes.flatMap((one) => this.#split(one));
    if (this.unnamed(node)) return [];
    switch (node.type) {
      case "ImportDeclaration":
        return node.specifiers.map((one) => {
          const imported = one.type === "ImportSpecifier" ? one.imported : undefined;
          const name = imported?.type === "Identifier" ? imported.name : (imported?.value ?? one.type);
          return { node: one.local, target: one.local, from: `${node.source.value} ${name}` };
        });
      case "ExportAllDeclaration":
        return [];
      case "ExportNamedDeclaration":
      case "ExportDefaultDeclaration":
        return node.declaration ? this.#split(node.declaration as AnyNode) : [];
      case "VariableDeclaration":
        return each(node.declarations);
      case "VariableDeclarator": {
        const wrapped = wrappedStatements(node.init, this.#wrapper);
        if (wrapped) return each(wrapped);
        return node.init ? [{ node, target: node.id, value: node.init }] : [];
      }
      case "FunctionDeclaration":
      case "ClassDeclaration":
        return [{ node, target: node.id ?? undefined, value: node }];
      case "ExpressionStatement":
        return this.#split(node.expression);
      case "SequenceExpression":
        return each(node.expressions);
      case "AssignmentExpression":
        if (node.operator === "=" && node.left.type !== "MemberExpression") {
          return [{ node, target: node.left, value: node.right }];
        }
    }
    return [{ node }];
  }

  #add(statement: AnyNode): void {
    const { start, end } = statement;
    if (statement.type === "ExportNamedDeclaration") {
      for (const { local } of statement.specifiers) if (local.type === "Identifier") this.exported.add(local.name);
    }
    // The helpers come first, and a minified bundle declares them in one statement with their first uses.
    if (statement.type === "VariableDeclaration") for (const one of statement.declarations) this.#noteHelper(one);

    for (const [place, { node, target, value, from }] of this.#split(statement).entries()) {
      const references = findReferences(node);
      const isDefined = (one: Reference) => !one.scope && !one.deferred && target && one.node.end <= target.end;
      const made = value?.type === "CallExpression" && value.callee.type === "Identifier" ? value.callee : undefined;
      const part: Part = {
        start,
        end,
        place,
        defines: references.filter((one) => isDefined(one) && (one.use !== "read" || from)).map(({ name }) => name),
        isPrimitive: (value?.type === "Literal" && !value.regex) || value?.type === "TemplateLiteral",
        madeBy: made?.name,
        from,
        changesArguments: references.some(
          ({ scope, use, passedTo, name, ancestors }) =>
            name !== "this" &&
            isFunction(scope?.node) &&
            (use === "change" || (passedTo && ancestors?.above?.node.type === "ExpressionStatement")),
        ),
      };
      this.parts.push(part);
      for (const name of part.defines) {
        append(this.definitions, name, part);
        if (statement.type.startsWith("Export")) this.exported.add(name);
      }
      for (const [index, reference] of references.entries()) {
        if (reference.scope || (isDefined(reference) && part.defines.includes(reference.name))) continue;
        const { name, use, deferred, passedTo, ancestors } = reference;
        const inCall = deferred || someAncestor(reference, ({ type }) => /^(Call|New)Expression$/.test(type));
        const mention = { part, index, use, deferred, passedTo, inCall };
        // `globalThis.fee` is the global `fee`.
        append(this.mentions, (name === "globalThis" && ancestors && memberName(ancestors.node)) || name, mention);
      }
    }
  }

  #noteHelper({ id, init }: { id: AnyNode; init?: AnyNode | null }): void {
    if (id.type !== "Identifier" || init?.type !== "ArrowFunctionExpression" || init.end - init.start > 400) return;
    const text = this.text.slice(init.start, init.end).replace(/\s/g, "");
    if (/^\(\w+,\w+\)=>[\w$]+\(\w+,"name",\{value(:\w+)?,configurable:(true|!0)\}\)$/.test(text))
      this.#namer ??= id.name;
    if (/^\((\w+),(\w+)(,\w+)?\)=>.*\1&&\(\2=.*\(\1=0\)\)/.test(text)) this.#wrapper ??= id.name;
  }
}

function append<T>(map: Map<string, T[]>, key: string, item: T): void {
  const list = map.get(key);
  if (list) list.push(item);
  else map.set(key, [item]);
}
