import "uplot/dist/uPlot.min.css";
import "./style/base.css";
import "./style/shell.css";
import "./style/controls.css";
import "./style/content.css";
import "./style/chart.css";
import { render } from "preact";
import { keepSiteCurrent } from "./data/updates.ts";
import { App } from "./shell/app.tsx";

keepSiteCurrent();
render(<App />, document.body);
