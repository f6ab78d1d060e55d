// A Worker cannot read a folder, so the migrations that it carries are listed in a module.
import { readdirSync, writeFileSync } from "node:fs";

const files = readdirSync("migrations").filter((file) => file.endsWith(".sql"));
const nameOf = (file) => `m${file.slice(0, 4)}`;

const lines = [
  "// Written by `npm run migration`.",
  ...files.map((file) => `import ${nameOf(file)} from "../../../migrations/${file}";`),
  "",
  "/** Every file of `migrations/`, in order. The Worker carries them so that a deploy needs no second command. */",
  "export const MIGRATIONS: Readonly<Record<string, string>> = {",
  ...files.map((file) => `  "${file}": ${nameOf(file)},`),
  "};",
];
writeFileSync("src/store/d1/migrations.ts", `${lines.join("\n")}\n`);
