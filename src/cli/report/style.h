#pragma once

#include <string_view>

namespace hccl::cli::report {

// A class such as `waiting` or `series2` only sets --ink, so it colours a mark and its legend alike. The hues are
// Okabe and Ito's, which colour-blind readers can tell apart.
inline constexpr std::string_view kStyleSheet = R"(
:root {
  color-scheme: light dark;
  --page: #fff; --panel: #f4f6f8; --text: #1b2129; --faint: #5b6673; --rule: #dbe0e6; --idle: #e3e7ec;
  --blue: #0072b2; --orange: #e69f00; --green: #009e73; --red: #d55e00;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #14181d; --panel: #1d232b; --text: #e4e8ed; --faint: #9aa6b3; --rule: #303944; --idle: #2c343e;
    --blue: #3d9be0; --green: #1fb88c; --red: #f0762b;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 1040px; margin: 0 auto; padding: 28px 16px 56px; background: var(--page); color: var(--text);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere;
}
h1 { margin: 0; font-size: 26px; }
h2 { margin: 40px 0 4px; font-size: 19px; }
h3 { margin: 20px 0 0; font-size: 14px; }
a { color: var(--blue); }
.subtitle, .note { margin: 4px 0 12px; color: var(--faint); }
.note { max-width: 52em; font-size: 13.5px; }
summary { margin: 8px 0; color: var(--blue); cursor: pointer; }

.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 10px; margin: 20px 0; }
.tiles div { padding: 12px 14px; border-radius: 8px; background: var(--panel); font-size: 13px; }
.tiles b { display: block; font-size: 26px; line-height: 1.3; }
.tiles span { color: var(--faint); }
.advice { margin: 10px 0; padding: 10px 14px; border-left: 4px solid var(--ink); background: var(--panel); }
.advice b { display: block; }
.advice b::first-letter { text-transform: uppercase; }
.advice.trace b::first-letter { text-transform: none; }

.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 13.5px; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 8px; border-bottom: 1px solid var(--rule); text-align: right; white-space: nowrap; }
th { color: var(--faint); font-weight: 600; }
.left { text-align: left; }
.bar { display: inline-block; width: 48px; height: 8px; margin-left: 8px; background: var(--idle); }
.bar span { display: block; height: 100%; background: var(--blue); }

.plot { padding: 22px 22px 40px 58px; }
.plot svg { display: block; overflow: visible; }
.plot > svg { width: 100%; }
.plot text { fill: var(--faint); font-size: 11.5px; }
.plot line { stroke: var(--rule); }
.plot path, .plot circle { fill: var(--ink); }
.plot path { shape-rendering: crispEdges; }
.plot polyline { fill: none; stroke: var(--ink); stroke-width: 2; vector-effect: non-scaling-stroke; }
.plot .value { fill: var(--text); font-size: 11px; pointer-events: none; }
.plot .target { fill: transparent; }
.plot .target:hover { stroke: var(--text); }
.map > svg { height: auto; aspect-ratio: 1; }
.legend { display: flex; flex-wrap: wrap; gap: 2px 18px; margin: 8px 0; font-size: 13px; }
.legend i { display: inline-block; width: 12px; height: 12px; margin-right: 6px; background: var(--ink); vertical-align: -1px; }
.legend .dashed i { background: repeating-linear-gradient(90deg, var(--ink) 0 4px, transparent 4px 8px); }
polyline.dashed { stroke-dasharray: 6 4; }
@media (max-width: 600px) {
  .plot .minor, .plot .value, .bar { display: none; }
  th, td { padding: 5px; font-size: 12px; }
}

.computing { --ink: var(--idle); }
.panel { --ink: var(--panel); }
.trace { --ink: var(--faint); }
.communicating, .series0 { --ink: var(--blue); }
.waiting, .speed, .series1 { --ink: var(--orange); }
.hidden, .healthy, .series2 { --ink: var(--green); }
.failure, .series3 { --ink: var(--red); }
.series4 { --ink: #cc79a7; }
.series5 { --ink: #7cc7f0; }
.series6 { --ink: var(--text); }
.shade0 { --ink: #0072b2; } .shade1 { --ink: #0072b2d4; } .shade2 { --ink: #0072b2a4; }
.shade3 { --ink: #0072b27c; } .shade4 { --ink: #0072b258; } .shade5 { --ink: #0072b238; }
@media (prefers-color-scheme: dark) {
  .shade0 { --ink: #56b4e9; } .shade1 { --ink: #56b4e9d0; } .shade2 { --ink: #56b4e9a4; }
  .shade3 { --ink: #56b4e980; } .shade4 { --ink: #56b4e960; } .shade5 { --ink: #56b4e944; }
}
.plot .value.strong { fill: var(--page); }
)";

}  // namespace hccl::cli::report
