import { upperFirst } from "es-toolkit";
import type { ComponentChildren } from "preact";
import { credentials, signOut } from "../data/token.ts";
import { href } from "../route.ts";
import { theme, toggleTheme } from "./theme.ts";

const SUN =
  "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.4 1.4M17.6 17.6 19 19M5 19l1.4-1.4M17.6 6.4 19 5";
const MOON = "M20.5 14.5A8.5 8.5 0 0 1 9.5 3.5a8.5 8.5 0 1 0 11 11";

interface HeaderProps {
  sections: readonly string[];
  current: string | undefined;
  children?: ComponentChildren;
}

export function Header({ sections, current, children }: HeaderProps) {
  const isDark = theme.use() === "dark";
  const { token } = credentials.use();
  return (
    <header class="masthead">
      <button type="button" class="button skip" onClick={() => document.querySelector("main")?.focus()}>
        Skip to the content
      </button>
      <a class="brand" href="#/">
        <img src="icon.svg" alt="" width="26" height="26" /> Tidemark
      </a>
      <nav aria-label="Pages">
        {sections.map((name) => (
          <a key={name} href={href([name])} aria-current={name === current ? "page" : undefined}>
            {upperFirst(name)}
          </a>
        ))}
        {token && (
          <button type="button" class="button quiet" onClick={() => signOut()}>
            Lock
          </button>
        )}
      </nav>
      <div class="actions">
        {children}
        <button
          type="button"
          class="button quiet icon"
          aria-label={`Switch to the ${isDark ? "light" : "dark"} theme`}
          onClick={toggleTheme}
        >
          <svg viewBox="0 0 24 24" aria-hidden="true">
            <path d={isDark ? SUN : MOON} />
          </svg>
        </button>
      </div>
    </header>
  );
}
