export { SourceObjectBase as AnnouncingSource } from "../../runtime/source-object.ts";
