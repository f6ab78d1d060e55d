import { existsSync, globSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { MANUAL, prose, read } from "./pages.ts";

const PAGES = [...MANUAL, "CHANGELOG.md"];

/** As GitHub makes them. */
const anchors = (page) =>
  [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test("every link leads to a file and a heading that exist", () => {
  const links = PAGES.flatMap((page) =>
    [...prose(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].map(([link, path, anchor]) => {
      const file = path ? join(dirname(page), path) : page;
      return { text: page + link, isSound: existsSync(file) && (!anchor || anchors(file).includes(anchor)) };
    }),
  );
  expect(links.length).toBeGreaterThan(200);
  expect(links.filter(({ isSound }) => !isSound).map(({ text }) => text)).toEqual([]);
});

test("the README lists every page", () => {
  expect(globSync("docs/*.md").filter((page) => !read("README.md").includes(`(${page})`))).toEqual([]);
});
