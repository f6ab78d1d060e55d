// What each name in a piece of JavaScript refers to, and what is done with it.
import type { AnyNode, Identifier } from "acorn";

export interface Scope {
  node: AnyNode;
  parent: Scope | null;
  names: Set<string>;
  /** A function's body, to which `var` belongs. */
  hoists: boolean;
}

/** One occurrence of a variable's name, or of `this`. */
export interface Reference {
  name: string;
  node: AnyNode;
  /** From the outermost node down to its parent. */
  ancestors: Ancestors | null;
  /** Where it is declared, or null for the top level and for globals. */
  scope: Scope | null;
  /** It lies in a function, so it need not run when the module loads. */
  deferred: boolean;
  /** `declare` and `assign` give the variable a value. `change` may alter the object that it holds. */
  use: "declare" | "assign" | "change" | "read";
  /** The name of the plain function to which it is passed. */
  passedTo?: string;
}

export interface Ancestors {
  node: AnyNode;
  above: Ancestors | null;
}

/** Any other method may change its object. */
const READING_METHODS = new Set(
  `at call apply bind concat decode encode endsWith entries every filter find findIndex findLast flat flatMap forEach
  get has includes indexOf join keys map parse reduce replace replaceAll slice some split startsWith test toFixed
  toLowerCase toReversed toSorted toString toUpperCase trim values`.split(/\s+/),
);

const CHANGES_ITS_ARGUMENT = /^(assign|defineProperty|defineProperties|setPrototypeOf)$/;

export const isFunction = (node: AnyNode | null | undefined) =>
  node?.type === "ArrowFunctionExpression" ||
  node?.type === "FunctionExpression" ||
  node?.type === "FunctionDeclaration";

export const isNode = (value: unknown): value is AnyNode => typeof (value as AnyNode | null)?.type === "string";

/** The `b` of `a.b`. */
export const memberName = (node: AnyNode): string | undefined =>
  node.type === "MemberExpression" && !node.computed ? (node.property as Identifier).name : undefined;

/** Whether the field holds a name that is no variable's, as in `a.b` and `{ b: 1 }`. */
function isPlainName(node: AnyNode, field: string): boolean {
  if (field === "key" || field === "property") return !("computed" in node && node.computed);
  return field === "meta" || field === "label";
}

/** What the code around an expression does with it. `alias` is the pattern that it, or a part of it, is given to. */
function findUse(
  start: AnyNode,
  ancestors: Ancestors | null,
): Pick<Reference, "use" | "passedTo"> & { alias?: AnyNode } {
  let node = start;
  let isPart = false;
  for (let at = ancestors; at; node = at.node, at = at.above) {
    const parent = at.node;
    if (parent.type === "ChainExpression") continue;
    if (parent.type === "MemberExpression" && parent.object === node) {
      isPart = true;
    } else if (parent.type === "CallExpression" && parent.callee === node) {
      if (!isPart) break;
      // What a reading method gives may be a part of the object, as in `lists.get(key).push(item)`.
      if (!READING_METHODS.has(memberName(node) ?? "")) return { use: "change" };
    } else if (parent.type === "CallExpression") {
      if (parent.callee.type === "Identifier") return { use: "read", passedTo: parent.callee.name };
      const isForEffect = at.above?.node.type === "ExpressionStatement";
      const changes = parent.arguments[0] === node && CHANGES_ITS_ARGUMENT.test(memberName(parent.callee) ?? "");
      const isLogged = ((parent.callee as { object?: Identifier }).object?.name ?? "") === "console";
      return { use: changes || (isForEffect && !isLogged) ? "change" : "read" };
    } else if (parent.type === "VariableDeclarator") {
      return { use: "read", alias: parent.id };
    } else if (parent.type === "ForOfStatement" && parent.right === node) {
      return { use: "read", alias: parent.left };
    } else {
      const isTarget =
        parent.type === "UpdateExpression" ||
        (parent.type === "UnaryExpression" && parent.operator === "delete") ||
        parent.type === "ArrayPattern" ||
        parent.type === "RestElement" ||
        (parent.type === "Property" && parent.value === node && at.above?.node.type === "ObjectPattern") ||
        (/^(Assignment|For(In|Of))/.test(parent.type) && (parent as { left: AnyNode }).left === node);
      return { use: !isTarget ? "read" : isPart ? "change" : "assign" };
    }
  }
  return { use: "read" };
}

export const encloses = (outer: { start: number; end: number }, inner: { start: number; end: number }) =>
  outer.start <= inner.start && inner.end <= outer.end;

const BLOCKS = /^(BlockStatement|StaticBlock|For\w*Statement|SwitchStatement|CatchClause|ClassExpression)$/;

/** Every variable's name in the node, in order. */
export function findReferences(root: AnyNode): Reference[] {
  const references: Reference[] = [];
  const aliases: [Reference, AnyNode][] = [];

  /** @param declaring Set within a pattern that declares names: the scope that gets them. */
  function visit(
    node: AnyNode,
    ancestors: Ancestors | null,
    scope: Scope | null,
    deferred: boolean,
    declaring?: Scope | null,
  ) {
    if (node.type === "Identifier" || node.type === "ThisExpression" || node.type === "Super") {
      const name = node.type === "Identifier" ? node.name : "this";
      declaring?.names.add(name);
      const { use, passedTo, alias } = declaring === undefined ? findUse(node, ancestors) : DECLARED;
      const reference = { name, node, ancestors, scope, deferred, use, passedTo };
      references.push(reference);
      if (alias) aliases.push([reference, alias]);
      return;
    }

    const here = { node, above: ancestors };
    const parent = ancestors?.node;
    const open = (names: string[], hoists = false): Scope => ({ node, parent: scope, names: new Set(names), hoists });
    let inner = scope;
    if (node.type === "ArrowFunctionExpression") inner = open([]);
    // A function's `this` is given by code outside it, so it counts as declared further out.
    else if (isFunction(node)) inner = { ...open(["arguments"]), parent: { ...open(["this"]), node: root } };
    else if (node.type === "ClassBody") inner = open(["this"]);
    else if (BLOCKS.test(node.type)) inner = open([], isFunction(parent) || node.type === "StaticBlock");

    for (const field in node) {
      const value = node[field as keyof AnyNode] as unknown;
      if (typeof value !== "object" || value === null || isPlainName(node, field)) continue;
      let target: Scope | null | undefined;
      if (field === "params" || field === "param") target = inner;
      else if (node.type === "VariableDeclarator" && field === "id") {
        target = scope;
        while ((parent as { kind?: string })?.kind === "var" && target && !target.hoists) target = target.parent;
      } else if (field === "id") target = node.type.endsWith("Declaration") ? scope : inner;
      else if (field !== "right" && field !== "key") target = declaring;

      const isOuter = (field === "id" && node.type.endsWith("Declaration")) || field === "discriminant";
      for (const child of Array.isArray(value) ? value : [value]) {
        if (!isNode(child)) continue;
        visit(child, here, isOuter ? scope : inner, deferred || (!isOuter && isFunction(node)), target);
      }
    }
  }
  visit(root, null, null, false);

  // A name may be used before it is declared, so none is looked up until all are known.
  for (const reference of references) {
    while (reference.scope && !reference.scope.names.has(reference.name)) reference.scope = reference.scope.parent;
  }
  const changed = references.filter(({ use, scope }) => use === "change" && scope);
  for (const [reference, pattern] of aliases) {
    if (reference.scope) continue;
    const given = references.filter(({ node }) => encloses(pattern, node));
    const isChanged = given.some((one) => changed.some(({ name, scope }) => name === one.name && scope === one.scope));
    if (isChanged) reference.use = "change";
  }
  return references;
}

const DECLARED: ReturnType<typeof findUse> = { use: "declare" };
