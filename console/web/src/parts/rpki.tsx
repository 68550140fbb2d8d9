import type { RouteviewCandidate } from "../types";

export type State = RouteviewCandidate["rpki"];

const states: Record<State, [text: string, look: string]> = {
  "": ["no state", ""],
  valid: ["valid", "good"],
  not_found: ["not found", ""],
  invalid: ["invalid", "bad"],
  invalid_covered: ["invalid, covered", "bad"],
};

/** A route's RPKI state, with the VRPs behind it. */
export function RPKIState({ state, vrps }: { state: State; vrps?: string[] }) {
  const [text, look] = states[state];
  return (
    <span class={`badge ${look}`} title={vrps?.join("\n")}>
      {text}
    </span>
  );
}
