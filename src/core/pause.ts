/**
 * A pause in long work. Locally the database and R2 run on the Worker's one thread, so waiting for them lets no request
 * in, and without a pause none is answered until the step ends.
 */
export const letRequestsIn = (): Promise<void> => scheduler.wait(1);
