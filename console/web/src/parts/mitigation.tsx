import { useState } from "preact/hooks";
import { post } from "../api";
import { moment, percent } from "../format";
import type { MitigationAction, MitigationRule } from "../types";
import { useUser } from "../user";
import { href, type Params } from "../view";
import { NeedsAdmin } from "./Account";
import { Link } from "./Link";
import { type Field, Table } from "./Table";

const states: Record<string, [text: string, tone: string]> = {
  active: ["in force", "good"],
  pending: ["needs approval", "bad"],
  refused: ["refused", "bad"],
};

export function StateBadge({ state }: { state: string }) {
  const [text, tone] = states[state] ?? [state, "muted"];
  return <span class={`badge ${tone}`}>{text}</span>;
}

type Verb = "block" | "unblock" | "approve";

/** Sends a change once the user has confirmed it, and remembers why it failed. */
function useChange() {
  const [busy, setBusy] = useState(false);
  const [failure, setFailure] = useState<string>();
  const send = async (verb: Verb, params: Params, question: string) => {
    if (!confirm(question)) return;
    setBusy(true);
    setFailure((await post(`attacks/${verb}`, params)).failure?.message);
    setBusy(false);
  };
  const message = failure && (
    <p class="mistake" role="alert">
      That was not done: {failure}.
    </p>
  );
  return { busy, send, message };
}

export function announces(mode: string): boolean {
  return mode === "approve" || mode === "automatic";
}

const share = (value: number | undefined) => percent(value ?? null, 1);

const ruleFields: Field<MitigationRule>[] = [
  {
    title: "Drops",
    kind: "prose",
    cell: (r) => (
      <>
        <span class="mono">{r.attack ? <Link to={href("attacks", { id: r.attack })}>{r.text}</Link> : r.text}</span>
        {r.reason && <div class="muted">{r.reason}</div>}
      </>
    ),
  },
  { title: "Method", cell: (r) => (r.method === "flowspec" ? "FlowSpec" : "Blackhole") },
  { title: "Of the attack", kind: "number", cell: (r) => share(r.covers) },
  {
    title: "Of normal traffic",
    kind: "number",
    hint: "The share of the target's usual packets that it also hits",
    cell: (r) => share(r.normal_share),
  },
  { title: "State", cell: (r) => <StateBadge state={r.state} /> },
  { title: "Until", zoned: true, cell: (r) => (r.state === "active" && r.expires ? moment(r.expires) : "–") },
];

const routersField: Field<MitigationRule> = {
  title: "Routers",
  kind: "number",
  hint: "The BGP peers that have it",
  cell: (r) =>
    r.state === "active" ? (
      <span class={r.peers.length > 0 ? undefined : "bad"} title={r.peers.join(", ")}>
        {r.peers.length || "none"}
      </span>
    ) : (
      "–"
    ),
};

export function RuleTable({ rules, mode }: { rules: MitigationRule[]; mode: string }) {
  const { busy, send, message } = useChange();
  const { role } = useUser();
  const button = (r: MitigationRule) => {
    const [verb, label] = r.state === "active" ? (["unblock", "Unblock"] as const) : (["approve", "Approve"] as const);
    const question = `${verb === "unblock" ? "Stop dropping" : "Have the routers drop"} ${r.text}?`;
    return (
      (r.state === "active" || r.state === "pending") && (
        <button
          type="button"
          name={verb}
          class={verb === "approve" ? "primary" : undefined}
          disabled={busy}
          onClick={() => void send(verb, { target: r.id }, question)}
        >
          {label}
        </button>
      )
    );
  };
  const fields = [...ruleFields];
  if (announces(mode) && role !== "tenant") fields.push(routersField);
  if (announces(mode) && role === "admin") fields.push({ title: "Change", cell: button });
  return (
    <>
      <Table fields={fields} rows={rules} />
      {message}
    </>
  );
}

/** Says what the mode does, and who may change the rules. */
export function Mode({ mode }: { mode: string }) {
  if (!announces(mode)) return <>Weir only suggests rules. See detect.mitigation.mode.</>;
  return (
    <>
      {mode === "automatic" ? "Weir announces rules by itself. " : "Weir announces rules on approval. "}
      <NeedsAdmin to="change them" />
    </>
  );
}

export function BlockForm({ target = "" }: { target?: string }) {
  const { busy, send, message } = useChange();
  if (useUser().role !== "admin") return null;
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    const params = Object.fromEntries([...form].map(([name, value]) => [name, `${value}`.trim()]));
    const which = params.proto || params.src_port || params.dst_port ? "that" : "ALL";
    void send("block", params, `Have the routers drop ${which} traffic to ${params.target}?`);
  };
  const text = (name: string, label: string, placeholder: string) => (
    <label class="field">
      <span>{label}</span>
      <input type="text" name={name} placeholder={placeholder} size={8} autocomplete="off" />
    </label>
  );
  return (
    <details class="block">
      <summary>Block by hand</summary>
      <form class="controls" onSubmit={submit}>
        <label class="field">
          <span>Address or prefix</span>
          <input type="text" name="target" defaultValue={target} required autocomplete="off" />
        </label>
        <label class="field">
          <span>Method</span>
          <select name="method">
            <option value="flowspec">FlowSpec</option>
            <option value="blackhole">Blackhole</option>
          </select>
        </label>
        {text("proto", "Protocol", "any")}
        {text("src_port", "Source ports", "any")}
        {text("dst_port", "Destination ports", "any")}
        {text("for", "For", "the default")}
        {text("reason", "Reason", "")}
        <button type="submit" disabled={busy}>
          Block
        </button>
      </form>
      {message}
    </details>
  );
}

const actionFields: Field<MitigationAction>[] = [
  { title: "Time", zoned: true, cell: (a) => moment(a.time) },
  { title: "Who", cell: (a) => a.by },
  { title: "Action", cell: (a) => (a.refused ? <span class="bad">{a.action}, refused</span> : a.action) },
  { title: "Rule", kind: "prose", cell: (a) => <span class="mono">{a.text ?? a.target}</span> },
  { title: "Reason", kind: "prose", cell: (a) => a.reason },
];

export function ActionTable({ actions }: { actions: MitigationAction[] }) {
  return <Table fields={actionFields} rows={actions} />;
}
