import type { StatusOverview, StatusProblem, StatusUnknown } from "../types";

export function Problems({ problems }: { problems: StatusProblem[] }) {
  if (problems.length === 0) return <p class="fine">Nothing is wrong.</p>;
  return (
    <ul class="problems">
      {problems.map((problem) => (
        <li key={problem.subject + problem.what}>
          <strong>{problem.subject}</strong>: {problem.what}
          <div class="muted">{problem.advice}</div>
        </li>
      ))}
    </ul>
  );
}

/** Why one of the overview's lists may lack rows, if it may. */
export function whyUnknown(system: StatusOverview, list: StatusUnknown["list"]): string | undefined {
  return system.unknown.find((u) => u.list === list)?.reason;
}
