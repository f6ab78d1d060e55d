import { globSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { knownSettings, readDotEnv } from "../../src/cli/local/variables.ts";
import { splitList } from "../../src/core/secrets.ts";
import { readSettings } from "../../src/core/settings.ts";
import { ROOT, scratch } from "./support/process.ts";

const read = (file) => readFileSync(join(ROOT, file), "utf8");

function saved(content) {
  const file = join(scratch(), ".env");
  writeFileSync(file, content);
  return readDotEnv(file);
}

describe(".env", () => {
  test.each([
    "URLS=https://a.test/k1,https://b.test/k2",
    '\uFEFFURLS="https://a.test/k1,https://b.test/k2"\r\n',
    "# nodes\r\rURLS='https://a.test/k1, https://b.test/k2,'\r",
    "  export URLS = https://a.test/k1 , https://b.test/k2 ,  # paid, then free",
    'URLS="https://a.test/k1, https://b.test/k2",',
    "EMPTY= \nURLS=https://a.test/k1,https://b.test/k2",
    'URLS="\n  https://a.test/k1,\n  https://b.test/k2,\n"',
    "URLS='https://a.test/k1,https://b.test/k2'\u00A0\n  # URLS=it's old",
    "export  URLS\t=\thttps://a.test/k1,https://b.test/k2",
    Buffer.from("\uFEFFURLS=https://a.test/k1,https://b.test/k2\r\n", "utf16le"),
    Buffer.from("\uFEFFURLS=https://a.test/k1,https://b.test/k2\r\n", "utf16le").swap16(),
    "URLS=old\nURLS=https://a.test/k1,https://b.test/k2",
  ])("%j gives the same list", (content) => {
    expect(splitList(saved(content).URLS)).toEqual(["https://a.test/k1", "https://b.test/k2"]);
  });

  test.each([
    ['KEY="a$HOME#b # c"', "a$HOME#b # c"],
    [`KEY='a$\{PATH}#b'`, `a$\{PATH}#b`],
    ["KEY=a$HOME=c", "a$HOME=c"],
    [`KEY="a$\{b}#"`, `a$\{b}#`],
    ["KEY= # none yet", ""],
    ['KEY=[{"key_id":"k1"}]', '[{"key_id":"k1"}]'],
    ['KEY=\'[\n  {"key_id": "k1"}\n]\'', '[\n{"key_id": "k1"}\n]'],
  ])("%s keeps its value whole", (content, value) => {
    expect(saved(content)).toEqual({ KEY: value });
  });

  test.each([
    ['A=1\nKEY="s3cret', /line 2: KEY needs one pair of plain quotes/],
    ['KEY="[{"s3cret":1}]"', /line 1: KEY needs one pair/],
    ['KEY="[{\\"s3cret\\":1}]"', /line 1: KEY needs one pair/],
    ['KEY="s3cret", "s3cret"', /line 1: KEY needs one pair/],
    ['KEY="s3cret\nNEXT="1"', /line 1: KEY needs one pair/],
    ['KEY=\u00A0"s3cret"', /line 1: KEY needs one pair/],
    ["KEY=“s3cret”", /line 1: KEY needs one pair/],
    ["A='1\n2'\nKEY=s3cret#1", /line 3: KEY holds a #/],
    ["KEY=#s3cret", /line 1: KEY holds a #/],
    [`PART=s3cret\nKEY=https://a.test/$\{PART}`, /line 2: KEY refers to PART/],
    [`KEY=https://a.test/$\{UNSET:-s3cret}`, /line 1: KEY refers to UNSET/],
    ["URLS=https://a.test,\nhttps://b.test/s3cret", /line 2: expected NAME=value/],
    [Buffer.from("KEY=s3cret", "utf16le"), /not UTF-8/],
    [Buffer.from("KEY=s3creté", "latin1"), /KEY is not UTF-8/],
  ])("%j is refused, and not repeated", (content, message) => {
    expect(() => saved(content)).toThrow(message);
    expect(() => saved(content)).not.toThrow(/s3cret/);
  });
});

describe(".env.example", () => {
  /** A setting appears in the Worker's code as a schema's key, as `env.NAME`, or as a variable's name in quotes. */
  const USES =
    /(?<=[{,]\s+|\*\/\s+|\benv\.)[A-Z]+(?:_[A-Z]+)+(?=: )|(?<=\benv\.)[A-Z]+(?:_[A-Z]+)+|(?<=")[A-Z]+(?:_[A-Z]+)*_(?:URLS?|TOKEN|KEYS?|ID|PARTY)(?=")/g;
  const NOT_SETTINGS = ["CF_VERSION_METADATA", "DISK_CHECK", "GRID_INTERVAL", "ON_DEMAND", "RATE_LIMIT", "SELF_HOSTED"];

  test("lists every setting that the Worker reads, and no other", () => {
    const files = globSync(["src/**/*.ts", "examples/*.ts"], {
      cwd: ROOT,
      exclude: ["src/{cli,sim}/**", "**/dashboard/**"],
    });
    const code = files.map(read).join("\n");
    const withoutHints = code.replace(/^\s*(\/\*\*|\*|\/\/).*$|such as .*$/gm, "");
    const used = [...new Set(withoutHints.match(USES))].filter((name) => !NOT_SETTINGS.includes(name));
    expect(used.sort()).toEqual(knownSettings().sort());
  });

  test("sets nothing as it stands, and shows the true defaults", () => {
    const example = read(".env.example");
    expect(Object.values(saved(example)).join("")).toBe("");
    expect(readSettings(saved(example.replace(/^# (?=[A-Z_]+=)/gm, "")))).toEqual(readSettings({}));
  });

  test("has each of its settings explained in the manual", () => {
    const manual = read("docs/configuration.md");
    expect(knownSettings().filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
  });
});
