/** How the Worker tells a hub which audience it serves. The Worker builds that request itself, so no client can. */
export const AUDIENCE_HEADER = "Tidemark-Audience";
export const CLIENT_HEADER = "Tidemark-Client";
/** A ticket that the hub is to redeem. Cloudflare redacts a header with "token" in its name. */
export const TICKET_HEADER = "Tidemark-Ticket-Token";
