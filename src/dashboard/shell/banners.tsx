import { Notice } from "../ui/layout.tsx";
import type { Finding } from "./verdict.ts";

export function Banners({ findings }: { findings: readonly Finding[] }) {
  const lastOfData = findings.findLast(({ affectsData }) => affectsData);
  return (
    <div class="banners" role="status">
      {findings.map((finding) => (
        <Notice key={finding.title} tone={finding.tone} title={finding.title}>
          {finding.text}{" "}
          {finding === lastOfData && (
            <>
              Only this display is affected, not funds on chain. <a href="#/status">See the status</a>
            </>
          )}
          {finding.reasons?.map((reason) => (
            <p key={reason} class="reason">
              {reason}
            </p>
          ))}
        </Notice>
      ))}
    </div>
  );
}
