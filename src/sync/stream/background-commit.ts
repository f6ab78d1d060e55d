import { delay } from "es-toolkit";

/**
 * Lets a step project its next events while the store works on the last ones. The step's reads wait for that commit by
 * themselves. Its state is the old one until `done`, which must be awaited before the next commit, and in the end.
 */
export class BackgroundCommit {
  done: Promise<void> = Promise.resolve();

  /** Yields to the event loop so that the commit is sent. A projection that never waits for I/O would hold it back. */
  start(commit: Promise<void>): Promise<void> {
    this.done = commit;
    return Promise.race([commit, delay(1)]);
  }
}
