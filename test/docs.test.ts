import { existsSync, globSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { isHealthy } from "./cli/support/instance.ts";
import { launch, project, ROOT, start, URL_PRINTED, until } from "./cli/support/process.ts";

const PAGES = ["README.md", "CHANGELOG.md", ...globSync("docs/*.md")];
const DOCUMENTED_URL = "http://127.0.0.1:8787";

const read = (page) => readFileSync(page, "utf8");
const prose = (page) => read(page).replace(/```.*?```/gs, "");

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

test.each(["README.md", "docs/tutorial.md"])(
  "the code of %s type-checks and runs, and its requests are answered with data",
  { tags: "slow", timeout: 300_000 },
  async (page) => {
    const cwd = await project();
    const files = [...read(page).matchAll(/```ts\n(?:\/\/ (\S+)\n)?(.*?)```/gs)];
    for (const [, name = "tidemark.config.ts", code] of files) writeFileSync(join(cwd, name), code);

    const dev = start(["dev", "--port", "0"], { cwd });
    const [url] = await dev.printed(URL_PRINTED);
    await until(() => isHealthy(url));
    const requests = [...read(page).matchAll(/^curl '(.*)'/gm)].map(([, one]) => one.replace(DOCUMENTED_URL, url));
    expect(requests.length).toBeGreaterThan(1);
    for (const request of requests) {
      const { items, rows, values } = await (await fetch(request)).json();
      const cells = Object.values(items?.[0] ?? rows?.[0].values ?? values);
      expect(cells, request).not.toContain(null);
    }

    const paths = { tidemark: [join(ROOT, "src/index.ts")], "tidemark/client": [join(ROOT, "src/client/index.ts")] };
    const compilerOptions = { paths, typeRoots: [join(ROOT, "node_modules/@types"), join(ROOT, "node_modules")] };
    const checked = [join(ROOT, "src/store/sql.d.ts"), ...files.map(([, name]) => name ?? "tidemark.config.ts")];
    const tsconfig = { extends: join(ROOT, "tsconfig.json"), compilerOptions, include: [], files: checked };
    writeFileSync(join(cwd, "tsconfig.json"), JSON.stringify(tsconfig));
    expect(await launch(join(ROOT, "node_modules/.bin/tsc"), [], { cwd }).ended).toMatchObject({ stdout: "", code: 0 });

    for (const [, name, code] of files.filter(([, , code]) => code.includes("createClient"))) {
      const local = code.replace(DOCUMENTED_URL, url).replace("tidemark/client", paths["tidemark/client"][0]);
      writeFileSync(join(cwd, name), local);
      const { stdout, stderr } = await launch(process.execPath, [name], { cwd }).ended;
      expect(stdout, stderr).toMatch(/^(0x[0-9a-f]{40} \d+n\n){3}TVL \d/);
    }
    await dev.killGroup("SIGINT");
  },
);
