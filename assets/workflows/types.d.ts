/** What a workflow's default export is given. */
interface WorkflowTools {
  args: Record<string, unknown>;
  /** A fresh agent's last text, or with a schema its JSON. `tools` is true for the base tools, or a list of them. */
  agent<T = string>(prompt: string, options?: AgentOptions): Promise<T>;
  /** Keeps the order, lets all settle, and then throws the first failure. */
  parallel<T>(thunks: (() => T | Promise<T>)[]): Promise<T[]>;
  /** Moves each item through the stages by itself. */
  pipeline<T>(items: unknown[], ...stages: ((value: never, item: never, index: number) => unknown)[]): Promise<T[]>;
  phase(name: string): void;
  log(message: unknown): void;
  /** Runs another workflow; that one can't do so in turn. */
  workflow(name: string, args?: Record<string, unknown>): Promise<unknown>;
  /** All that has changed since the goal was set. */
  diff(): Promise<string>;
}

type AgentOptions = { schema?: object; label?: string; tools?: boolean | string[] };

type Workflow = (tools: WorkflowTools) => Promise<unknown>;
