import { chunk, range } from "es-toolkit";
import type { Mark } from "../../core/freshness.ts";
import type { CycleContext } from "../../runtime/cycle.ts";
import type { FileEntry } from "./bucket.ts";

/** One file of a publication that is under way. */
export interface DraftFile {
  /** Taken before any data is read, so that a file never claims more than it holds. */
  mark: Mark;
  /** The file as it is published, if its object is in the bucket. */
  before?: Pick<FileEntry, "object" | "recipe">;
  /** Set once the file is ready for the new manifest. */
  entry?: FileEntry;
}

/** A Durable Object stores at most 2 MB under a key, and a file takes some 400 bytes. */
const FILES_PER_PAGE = 1_000;

const pageKey = (page: number): string => `files:draft:${page}`;

/** A publication's files by name, kept in the coordinator's storage from one alarm to the next. */
export class DraftFiles {
  readonly #files: Map<string, DraftFile>;
  readonly #unsaved = new Set<string>();

  constructor(saved: Iterable<[string, DraftFile]> = []) {
    this.#files = new Map(saved);
  }

  static load(memory: CycleContext["memory"], pages: number): DraftFiles {
    return new DraftFiles(range(pages).flatMap((page) => memory.get<[string, DraftFile][]>(pageKey(page)) ?? []));
  }

  /** Writes the pages that have changed, and gives the number of pages that `load` needs. */
  save(memory: CycleContext["memory"]): number {
    const pages = chunk([...this.#files], FILES_PER_PAGE);
    for (const [index, page] of pages.entries()) {
      if (page.some(([name]) => this.#unsaved.has(name))) memory.put(pageKey(index), page);
    }
    return pages.length;
  }

  get(name: string): DraftFile | undefined {
    return this.#files.get(name);
  }

  set(name: string, file: DraftFile): void {
    this.#files.set(name, file);
    this.#unsaved.add(name);
  }

  /** The files that are ready, as a manifest lists them. */
  entries(): Record<string, FileEntry> {
    return Object.fromEntries([...this.#files].flatMap(([name, { entry }]) => (entry ? [[name, entry]] : [])));
  }
}
