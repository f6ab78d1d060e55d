import { globSync, readFileSync } from "node:fs";

export const MANUAL = ["README.md", ...globSync("docs/*.md").sort()];

export const read = (page) => readFileSync(page, "utf8");

export const prose = (page) => read(page).replace(/```.*?```/gs, "");

/** A page's blocks of code in these languages. One that opens with a comment such as `// token.ts` is that file. */
export const examplesOf = (page, ...languages) =>
  [...read(page).matchAll(/^```(\w*)\n(?:\/\/ ([\w.-]+\.ts)\n)?(.*?)^```/gms)]
    .map(([, language, name, code]) => ({ language, name, code }))
    .filter(({ language }) => languages.includes(language));
