// The parts of ECharts that the console uses. The bundle holds no others.

import { GraphChart, type GraphSeriesOption, LineChart, type LineSeriesOption } from "echarts/charts";
import {
  GridComponent,
  type GridComponentOption,
  MarkAreaComponent,
  MarkLineComponent,
  TooltipComponent,
  type TooltipComponentOption,
} from "echarts/components";
import { type ComposeOption, use } from "echarts/core";
import { CanvasRenderer } from "echarts/renderers";

use([LineChart, GraphChart, GridComponent, MarkAreaComponent, MarkLineComponent, TooltipComponent, CanvasRenderer]);

export { type EChartsType, init } from "echarts/core";
export type { LineSeriesOption, TooltipComponentOption };
export type Option = ComposeOption<LineSeriesOption | GraphSeriesOption | GridComponentOption | TooltipComponentOption>;
