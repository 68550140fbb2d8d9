import type { StatusProblem } from "../types";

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
