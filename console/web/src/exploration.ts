// The question that a URL of Explore stands for. A dashboard's panels ask it too.

import { roundIfRelative, useQuery } from "./api";
import { isPercent } from "./format";
import { groupColumns } from "./parts/GroupBy";
import type { Series } from "./types";
import type { Params } from "./view";

const defaults = { from: "6h", by: "dst_as", unit: "bits", limit: "10", count: "auto", chart: "stacked" };

export function useExploration({ page, ...given }: Params) {
  const params: Params = { ...defaults, ...given };
  const endpoint = params.chart === "flows" || params.chart === "sankey" ? params.chart : "series";
  // Shares of different speeds do not add up, as the figures of these charts must.
  const addsUp = endpoint === "sankey" || params.chart === "percent";
  if (addsUp && isPercent(params.unit)) params.unit = "wire_bits";
  const by = groupColumns(params.by);
  const { from, to, filter, count, unit, limit, spread, step, compare, both, rank } = params;
  const scope = { from, to, tz: params.tz, filter, count, by: by.join(",") };
  const asked = {
    flows: { ...scope, page },
    sankey: { ...scope, unit, limit, spread },
    series: { ...scope, unit, limit, spread, step, compare, both, rank, round: roundIfRelative(from) },
  };
  const series = useQuery("series", endpoint === "series" ? asked.series : undefined);
  const sankey = useQuery("sankey", endpoint === "sankey" && by.length > 0 ? asked.sankey : undefined);
  const flows = useQuery("flows", endpoint === "flows" ? asked.flows : undefined);
  const { data: answer, failure } = { series, sankey, flows }[endpoint];
  return { params, endpoint, addsUp, by, asked, series, sankey, flows, answer, failure } as const;
}

/** Whether a series has nothing to draw. */
export function isBlank({ forward, reverse, previous, counters, reverse_counters }: Series): boolean {
  const counted = [counters, reverse_counters].some((points) => points?.some(Boolean));
  return !counted && ![forward, reverse, previous].some((graph) => graph?.total.avg);
}
