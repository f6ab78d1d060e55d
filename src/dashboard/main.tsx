import { render } from "preact";

render(<a href="health">Health</a>, document.body);
