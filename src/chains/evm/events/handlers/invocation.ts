// One call of a handler. Its database calls run in the order in which they were made, awaited or not, and whatever it
// leaves running cannot touch the rows of a later event.

/** The handler's own mistake, found by the library. */
export class MisuseError extends Error {}

export class ForgottenAwaitError extends MisuseError {
  constructor() {
    super("it returned while work that it had begun was still going on. Look for a missing `await`");
  }
}

/** For a handler that is not to go on. Each is new, so that what waits for it can be collected. */
export const never = <T>(): Promise<T> => new Promise(() => {});

const NOW = Promise.resolve();

/** A promise that knows whether anyone has asked for its outcome. */
export abstract class Operation<T> implements Promise<T> {
  done: Promise<unknown> = NOW;
  awaited = false;
  error: unknown;
  readonly #invocation: Invocation;
  #status: "pending" | "succeeded" | "failed" = "pending";
  #value: T | undefined;

  constructor(invocation: Invocation) {
    this.#invocation = invocation;
  }

  protected abstract work(): T | Promise<T>;

  runAfter(before: Promise<unknown>): void {
    this.done = before.then(() => {
      try {
        const result = this.work();
        if (result instanceof Promise) return result.then(this.#succeed.bind(this), this.#fail.bind(this));
        return this.#succeed(result);
      } catch (error) {
        return this.#fail(error);
      }
    });
  }

  get [Symbol.toStringTag](): string {
    return "Operation";
  }

  // biome-ignore lint/suspicious/noThenProperty: it stands in for a promise
  then<A = T, B = never>(
    onValue?: ((value: T) => A | PromiseLike<A>) | null,
    onError?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.awaited = true;
    // Most operations are done by the time that `await` asks.
    if (this.#status === "succeeded") return Promise.resolve(this.#value as T).then(onValue, onError);
    return this.done.then(() => this.#outcome()).then(onValue, onError);
  }

  catch<B = never>(onError?: ((reason: unknown) => B | PromiseLike<B>) | null): Promise<T | B> {
    return this.then(null, onError);
  }

  finally(onEnd?: (() => void) | null): Promise<T> {
    return this.then().finally(onEnd);
  }

  #succeed(value: T): void {
    this.#status = "succeeded";
    this.#value = value;
  }

  #fail(error: unknown): void {
    this.#status = "failed";
    this.error = error;
    this.#invocation.failures.push(this);
  }

  #outcome(): T | Promise<T> {
    if (this.#status === "succeeded") return this.#value as T;
    if (this.#invocation.ended) return this.#invocation.reportLate(this.error);
    // Only from here does the stack lead to the line that awaits the operation.
    if (this.error instanceof Error) this.error.stack += `\n${new Error().stack}`;
    throw this.error;
  }
}

export class Task<T> extends Operation<T> {
  protected readonly work: () => T | Promise<T>;

  constructor(invocation: Invocation, work: () => T | Promise<T>) {
    super(invocation);
    this.work = work;
  }
}

export class Invocation {
  ended = false;
  readonly failures: Operation<unknown>[] = [];
  readonly #onLate: (error: unknown) => void;
  #last: Promise<unknown> = NOW;
  #calls: Promise<unknown>[] | undefined;

  /** @param onLate Told of any operation that the handler begins, or that fails, after it has returned. */
  constructor(onLate: (error: unknown) => void) {
    this.#onLate = onLate;
  }

  /** Runs the operation after all that were queued before it, and never at once. */
  queue<Queued extends Operation<unknown>>(operation: Queued): Queued {
    operation.runAfter(this.ended ? this.reportLate() : this.#last);
    if (!this.ended) this.#last = operation.done;
    return operation;
  }

  /** For work whose order does not matter. */
  start<T>(work: () => Promise<T>): Operation<T> {
    const operation = new Task(this, work);
    operation.runAfter(this.ended ? this.reportLate() : NOW);
    this.#calls ??= [];
    if (!this.ended) this.#calls.push(operation.done);
    return operation;
  }

  reportLate<T>(error: unknown = new ForgottenAwaitError()): Promise<T> {
    this.#onLate(error);
    return never();
  }

  /** Call it when the handler has returned. Resolves once its operations are done. */
  end(): Promise<unknown> {
    this.ended = true;
    return this.#calls ? Promise.all([this.#last, ...this.#calls]) : this.#last;
  }

  /** Throws the error of an operation that the handler cannot have caught. */
  check(): void {
    for (const { awaited, error } of this.failures) if (!awaited) throw error;
  }
}
