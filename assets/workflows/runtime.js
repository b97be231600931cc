// What a workflow script stands on. Everything that touches the world is a message to the host.

/**
 * @param {(message: string) => void} send
 * @param {(name: string) => { default?: Workflow }} load
 */
export default function (send, load) {
  // A resumed run must take the same path, so there is no clock and no chance.
  for (const name of ["Date", "performance"]) Reflect.deleteProperty(globalThis, name);
  Reflect.deleteProperty(Math, "random");

  /** @type {Map<number, { resolve: (value: never) => void, reject: (error: Error) => void }>} */
  const waiting = new Map();
  let lastId = 0;
  const tell = (/** @type {object} */ message) => send(JSON.stringify(message));
  /** @type {(message: object) => Promise<never>} */
  const ask = (message) =>
    new Promise((resolve, reject) => {
      tell({ ...message, id: ++lastId });
      waiting.set(lastId, { resolve, reject });
    });

  /** @type {WorkflowTools["parallel"]} */
  const parallel = async (thunks) => {
    const settled = await Promise.allSettled(thunks.map(async (thunk) => thunk()));
    return settled.map((outcome) => {
      if (outcome.status === "rejected") throw outcome.reason;
      return outcome.value;
    });
  };

  /** @type {WorkflowTools["pipeline"]} */
  const pipeline = (items, ...stages) =>
    parallel(
      items.map((item, index) => async () => {
        let value = /** @type {never} */ (item);
        for (const stage of stages) {
          value = /** @type {never} */ (await stage(value, /** @type {never} */ (item), index));
        }
        return value;
      }),
    );

  /** @type {(name: string, args: Record<string, unknown>, isNested: boolean) => Promise<unknown>} */
  const run = async (name, args, isNested) => {
    const main = load(name).default;
    if (typeof main !== "function") throw new Error(`${name}.js must export a default function`);
    return main({
      args,
      parallel,
      pipeline,
      agent: (prompt, { schema, label, tools } = {}) => ask({ kind: "agent", prompt, schema, label, tools: tools ?? false }),
      diff: () => ask({ kind: "diff" }),
      phase: (text) => tell({ kind: "phase", text: String(text) }),
      log: (text) => tell({ kind: "log", text: typeof text === "string" ? text : String(JSON.stringify(text)) }),
      workflow: async (inner, innerArgs = {}) => {
        if (isNested) throw new Error("workflows nest one level only");
        return run(inner, innerArgs, true);
      },
    });
  };

  return {
    /** @type {(name: string, args: string) => Promise<string>} */
    start: async (name, args) => JSON.stringify((await run(name, JSON.parse(args), false)) ?? null),
    /** @type {(id: number, ok: boolean, json: string) => void} */
    settle: (id, ok, json) => {
      const promise = waiting.get(id);
      waiting.delete(id);
      if (ok) promise?.resolve(/** @type {never} */ (JSON.parse(json)));
      else promise?.reject(new Error(json));
    },
  };
}
