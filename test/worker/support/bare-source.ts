/** A stream with nothing but what the runtime needs, whose steps are the test's own. */
export const bareSource = (id, step) => ({
  id,
  kind: "stream",
  identity: "log:main",
  maxLagSeconds: 60,
  endpointVariables: [],
  tables: [],
  checkVariables() {},
  syncStatus: () => ({
    through: null,
    dueAt: null,
    missing: null,
    complete: false,
    coverage: { stored: [], missing: [], lost: [] },
  }),
  applyCommand: (state) => state,
  open: () => ({ step }),
});
