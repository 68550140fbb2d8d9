import type { RouteviewCandidate } from "../types";

export type State = RouteviewCandidate["rpki"];

const states: Record<State, [text: string, look: string]> = {
  "": ["no state", ""],
  valid: ["valid", "good"],
  not_found: ["not found", ""],
  invalid: ["invalid", "bad"],
  invalid_covered: ["invalid, covered", "bad"],
};

/** A route's RPKI state, with the VRPs behind it. Among other marks, it is named as such. */
export function RPKIState({ state, vrps, named }: { state: State; vrps?: string[]; named?: boolean }) {
  const [text, look] = states[state];
  return (
    <span class={`badge ${look}`} title={vrps?.join("\n")}>
      {named ? `RPKI ${text}` : text}
    </span>
  );
}
