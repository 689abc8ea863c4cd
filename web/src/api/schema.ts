// Code generated from docs/openapi/console.json by npm run generate. DO NOT EDIT.

export interface paths {
    "/api/safe-agent": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get a chat, or wait for it to change */
        get: operations["getChat"];
        put?: never;
        /** Send a message to the model */
        post: operations["sendMessage"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/safe-agent/chats": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List my chats */
        get: operations["listChats"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/safe-agent/decision": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Approve or deny one of a chat's actions */
        post: operations["decideChat"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List the calls that need a person */
        get: operations["listApprovals"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The same as GET /v1/calls/{id} */
        get: operations["getApproval"];
        put?: never;
        /**
         * Approve or decline a call
         * @description 409 for a wrong digest, a contrary earlier decision, an expired call, or a blocked one without override. Repeating a decision changes nothing.
         */
        post: operations["decide"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals/{id}/edit": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Replace the arguments of a call that waits
         * @description The arguments pass every check again (422 if they fail one). The call then waits on, with a new digest to approve.
         */
        post: operations["editCall"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals/{id}/settle": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Say whether a call with an unknown outcome took effect */
        post: operations["settleCall"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals/{id}/withdraw": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Decline a call that is approved and has not started
         * @description 409 for a call in any other state. Repeating it changes nothing.
         */
        post: operations["withdrawApproval"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/audit": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Search or follow the log */
        get: operations["searchAudit"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/audit/export": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Download the log as JSON Lines, the oldest first */
        get: operations["exportAudit"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/audit/verify": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Check every record against its chain */
        get: operations["verifyAudit"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/calls/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get a call in any status; wait is for one that is running */
        get: operations["getCall"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/calls/{id}/undo": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Undo a call
         * @description Answers with the undo's own record. 409, with the reason, if nothing was undone: the call has no undo, was undone already, or its target has changed.
         */
        post: operations["undoCall"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/dashboard": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Count verdicts, decisions, waiting time and spend */
        get: operations["getDashboard"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/dashboard/retro": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Propose rules for the calls that people keep approving */
        get: operations["getRetro"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/events": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Follow the inbox as server-sent events
         * @description The first event comes at once, and another after each change. The stream ends after 30 seconds; open it again.
         */
        get: operations["followInbox"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/explain": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Get the verdict that a call would have, without running it
         * @description Grants, ownership look-ups, previews, stop switches and daily totals play no part. The status is empty for a call that would run.
         */
        post: operations["explainCall"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/grants": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List the grants in force */
        get: operations["listGrants"];
        put?: never;
        /** Allow calls ahead of time */
        post: operations["issueGrant"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/grants/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        /** End a grant */
        delete: operations["revokeGrant"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/me": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Who am I */
        get: operations["getMe"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List runs */
        get: operations["listRuns"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Get a run's taint and budgets */
        get: operations["getRun"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}/calls": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List the calls of a run and its family
         * @description Each call has the start of its result as result_text. GET /v1/calls/{id} has the whole.
         */
        get: operations["listRunCalls"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}/reset": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Make a standing run clean, with new budgets */
        post: operations["resetRun"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}/workspace": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get what a run has changed in its workspace
         * @description 404 if the run has none.
         */
        get: operations["getWorkspace"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}/workspace/apply": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Apply a run's changes, and remove its workspace
         * @description 409 if the workspace no longer matches the digest, or a changed file has changed outside it too.
         */
        post: operations["applyWorkspace"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}/workspace/discard": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Remove a run's workspace, with its changes */
        post: operations["discardWorkspace"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/session": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Sign a browser in */
        post: operations["signIn"];
        /** End this browser's session */
        delete: operations["signOut"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/session/links": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Get a one-time link that signs in the holder of the bearer token */
        post: operations["createSignInLink"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/session/methods": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Say whether single sign-on is configured */
        get: operations["getSignInMethods"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/stops": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List the stop switches that are on; a run's own is in the run */
        get: operations["listStops"];
        put?: never;
        /** Turn a stop switch on or off */
        post: operations["setStop"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/tokens": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List the stored tokens */
        get: operations["listTokens"];
        put?: never;
        /** Create a caller and its token */
        post: operations["createToken"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/tokens/{name}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        /** Revoke a token */
        delete: operations["revokeToken"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/tokens/{name}/rotate": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Replace a token's secret */
        post: operations["rotateToken"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/tools": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List every tool with its risk, fault or change, and each server's health */
        get: operations["listTools"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/tools/{name}/accept": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Release a tool whose definition has changed */
        post: operations["acceptToolChange"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/workspaces": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List the runs that have a workspace */
        get: operations["listWorkspaces"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/workspaces/trust": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Vouch for files that a tainted run wrote */
        post: operations["trustFiles"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
}
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        Acceptance: {
            /** @description The digest of the new definition, as it was shown. */
            digest: string;
        };
        Action: {
            changed?: string;
            digest: string;
            /** Format: date-time */
            expires: string;
            id: string;
            input: unknown;
            name: string;
            preview?: string;
            reason: string;
            rule: string;
        };
        Application: {
            /** @description The digest of the diff as it was shown. */
            digest: string;
            /** @description Vouch for the changed files, so that they do not taint their readers. */
            trust?: boolean;
        };
        Approval: {
            approve: boolean;
            /** Format: date-time */
            at: string;
            by: string;
            override?: boolean;
            reason?: string;
        };
        Approvals: {
            approvals: components["schemas"]["Call"][];
            /** @description The whole inbox, whatever the page and filter. */
            counts: components["schemas"]["Counts"];
            /** @description The cursor of the next page, if there may be one. */
            next?: string;
        };
        AuditDestination: {
            argument: string;
            origin: string;
            value: string;
        };
        AuditPage: {
            /** @description Where this page ended. Poll with it and order=oldest to follow the log. */
            cursor: string;
            /** @description The cursor of the next page, while part of the log has yet to be searched. */
            next?: string;
            records: components["schemas"]["AuditRecord"][];
        };
        AuditRecord: {
            approver?: string;
            arguments?: unknown;
            arguments_cut?: components["schemas"]["Cut"];
            /** @description The arguments as exact JSON text. */
            arguments_text?: string;
            call: string;
            caller?: string;
            /** Format: int64 */
            chain: number;
            /** Format: int64 */
            cost?: number;
            /** @description Continues a search from this record. */
            cursor: string;
            destinations?: components["schemas"]["AuditDestination"][];
            digest?: string;
            /** Format: double */
            duration_ms?: number;
            event: string;
            grant?: string;
            hash: string;
            kind?: string;
            observed?: string;
            override?: boolean;
            parent?: string;
            private?: boolean;
            reason?: string;
            result?: unknown;
            result_cut?: components["schemas"]["Cut"];
            risk?: string;
            rule?: string;
            run?: string;
            script?: string;
            /** Format: int64 */
            seq: number;
            server?: string;
            status?: string;
            tainted?: boolean;
            taints?: boolean;
            tenant?: string;
            /** @description The whole record as it is exported. */
            text: string;
            /** Format: date-time */
            time: string;
            /** Format: int64 */
            tokens?: number;
            tool?: string;
            user?: string;
            verdict?: string;
            /** Format: int64 */
            waited_ms?: number;
        };
        Call: {
            approvals?: components["schemas"]["Approval"][];
            arguments?: unknown;
            /** @description The arguments as exact JSON text, for clients whose parser rounds large numbers. */
            arguments_text: string;
            caller: components["schemas"]["Caller"];
            changed?: string;
            /** Format: date-time */
            created: string;
            destinations?: components["schemas"]["Destination"][];
            digest?: string;
            edited_by?: string;
            /** Format: date-time */
            ended?: string;
            /** Format: date-time */
            expires?: string;
            grant?: string;
            id: string;
            kind?: string;
            observed?: string;
            parent?: string;
            preview?: string;
            private?: boolean;
            reason?: string;
            result?: unknown;
            /** @description The text of the result. */
            result_text?: string;
            risk?: string;
            rule?: string;
            run: string;
            server?: string;
            settled?: components["schemas"]["Approval"];
            signers?: components["schemas"]["Signers"][];
            /** @enum {string} */
            status: "ok" | "error" | "invalid" | "denied" | "blocked" | "pending" | "running" | "declined" | "expired" | "unknown";
            taint?: components["schemas"]["Source"];
            taints?: boolean;
            tool: string;
            /** @description The tool's description, in its server's words. Not in listings. */
            tool_description?: string;
            undoable?: boolean;
            undone_by?: string;
            /** @description The start of the user's first request in the run. Not in listings. */
            user_request?: string;
            /** @enum {string} */
            verdict?: "deny" | "block" | "ask" | "allow";
            /** @description The call is approved and has not started. Not in listings. */
            withdrawable?: boolean;
        };
        Caller: {
            name: string;
            roles?: string[];
            tenant: string;
            tools?: string[];
            user?: string;
        };
        Catalog: {
            servers: components["schemas"]["ServerHealth"][];
            tools: components["schemas"]["ToolInfo"][];
        };
        Change: {
            /** @enum {string} */
            action: "add" | "edit" | "delete";
            conflict?: boolean;
            /** @enum {string} */
            mode?: "file" | "executable" | "link";
            patch: string;
            path: string;
        };
        Chat: {
            /** @description The calls that wait for a decision. */
            actions: components["schemas"]["Action"][];
            /** @description The text that the model is writing. */
            draft: string;
            /** @description Why the model gave no reply, if it failed. */
            error?: string;
            /** @description The model's name, or empty if none is configured. */
            model: string;
            notes: components["schemas"]["Note"][];
            /** @description New messages are refused until the actions are decided. */
            paused: boolean;
            run: string;
            sessionId: string;
            /**
             * @description A POST answers working only if it was async.
             * @enum {string}
             */
            status: "done" | "needs_approval" | "working";
            /** @description The answer to the last message so far. */
            text: string;
            transcript: components["schemas"]["Line"][];
            /**
             * Format: int64
             * @description Grows with each change.
             */
            version: number;
        };
        ChatDecision: {
            approve: boolean;
            /** @description Answer at once, with the status working. */
            async?: boolean;
            /** @description The action's digest, as it was shown. */
            digest?: string;
            /** @description The action's id. */
            id?: string;
            /** @description Passed to the model with a denial. */
            reason?: string;
            sessionId: string;
        };
        Chats: {
            chats: components["schemas"]["Summary"][];
        };
        CountersignStop: {
            /** Format: date-time */
            at?: string;
            by?: string;
            reason?: string;
            run?: string;
            tenant?: string;
        };
        Counts: {
            /** Format: int64 */
            blocked: number;
            /** Format: int64 */
            pending: number;
            /** Format: int64 */
            unknown: number;
        };
        Credentials: {
            /** @description The code of a one-time link. */
            code?: string;
            /** @description An approver's or admin's token. */
            token?: string;
        };
        Cut: {
            /** Format: int64 */
            bytes: number;
            excerpt: string;
            sha256: string;
        };
        Dashboard: {
            /** @description The hours in which anything happened, the oldest first. */
            hours: components["schemas"]["HourFigures"][];
            /** @description The 20 whose calls people approved most often. */
            rules: components["schemas"]["RuleFigures"][];
            /** @description The 20 that spent most. */
            tenants: components["schemas"]["TenantFigures"][];
            total: components["schemas"]["Figures"];
        };
        Decision: {
            /** @description Also allow calls like this one for a time, such as 1h. */
            allow_for?: string;
            approve: boolean;
            /** @description The digest of the call as it was shown. A decline may leave it out. */
            digest?: string;
            /** @description Needed to approve a blocked call. */
            override?: boolean;
            /** @description Passed to the model with a decline. */
            reason?: string;
        };
        Destination: {
            argument: string;
            call?: string;
            excerpt?: string;
            origin: string;
            tool?: string;
            value: string;
        };
        Diff: {
            changes: components["schemas"]["Change"][];
            digest: string;
            /** Format: int64 */
            ignored: number;
            run: string;
            skipped: components["schemas"]["Skip"][];
            tainted: boolean;
        };
        Done: {
            ok: boolean;
        };
        Edit: {
            /** @description A JSON object. */
            arguments?: unknown;
            /** @description The same as JSON text, in place of arguments. */
            arguments_text?: string;
            /** @description The digest of the call as it was shown. */
            digest: string;
        };
        Effect: {
            /** Format: int64 */
            allowed: number;
            /** Format: int64 */
            asked: number;
            calls?: string[];
        };
        ErrorDetail: {
            /** @description Where the error occurred, e.g. 'body.items[3].tags' or 'path.thing-id' */
            location?: string;
            /** @description Error message text */
            message?: string;
            /** @description The value at the given location */
            value?: unknown;
        };
        ErrorModel: {
            /**
             * @description A human-readable explanation specific to this occurrence of the problem.
             * @example Property foo is required but is missing.
             */
            detail?: string;
            /** @description Optional list of individual error details */
            errors?: components["schemas"]["ErrorDetail"][];
            /**
             * Format: uri
             * @description A URI reference that identifies the specific occurrence of the problem.
             * @example https://example.com/error-log/abc123
             */
            instance?: string;
            /**
             * Format: int64
             * @description HTTP status code
             * @example 400
             */
            status?: number;
            /**
             * @description A short, human-readable summary of the problem type. This value should not change between occurrences of the error.
             * @example Bad Request
             */
            title?: string;
            /**
             * Format: uri
             * @description A URI reference to human-readable documentation for the error.
             * @default about:blank
             * @example https://example.com/errors/example
             */
            type: string;
        };
        Figures: {
            /** Format: int64 */
            allowed: number;
            /** Format: int64 */
            approved: number;
            /** Format: int64 */
            asked: number;
            /** Format: int64 */
            blocked: number;
            /**
             * Format: int64
             * @description In millionths.
             */
            cost: number;
            /** Format: int64 */
            declined: number;
            /** Format: int64 */
            denied: number;
            /** Format: int64 */
            expired: number;
            /**
             * Format: int64
             * @description Allowed calls that only observe mode let through.
             */
            observed: number;
            /** Format: int64 */
            tokens: number;
            /**
             * Format: int64
             * @description Summed over approved and declined calls.
             */
            waited_ms: number;
        };
        Finding: {
            reason?: string;
            took_effect: boolean;
        };
        Grant: {
            arguments?: unknown;
            /** @description The arguments as exact JSON text. */
            arguments_text?: string;
            by?: string;
            by_approver?: boolean;
            call?: string;
            caller?: string;
            despite_taint?: boolean;
            exact?: boolean;
            /** Format: date-time */
            expires?: string;
            id?: string;
            run?: string;
            tenant?: string;
            tool: string;
            user?: string;
            /** Format: int64 */
            uses: number;
            when?: string;
        };
        GrantRequest: {
            /** @description A JSON object. */
            arguments?: unknown;
            /** @description The same as JSON text, in place of arguments. */
            arguments_text?: string;
            /** @description The agent's name. */
            caller?: string;
            /** @description Count in a tainted run too. */
            despite_taint?: boolean;
            /** @description Allow no arguments but those given. */
            exact?: boolean;
            /** @description Such as 10m. Default: 1h. At most 30d. */
            expires_in?: string;
            run?: string;
            tool: string;
            /** @description The person for whom the agent must be acting. */
            user?: string;
            /**
             * Format: int64
             * @description Default: 1.
             */
            uses?: number;
            /** @description A CEL condition on the call. */
            when?: string;
        };
        Grants: {
            grants: components["schemas"]["Grant"][];
        };
        Head: {
            /** Format: int64 */
            chain: number;
            hash: string;
            /** Format: int64 */
            seq: number;
        };
        HourFigures: {
            /** Format: int64 */
            allowed: number;
            /** Format: int64 */
            approved: number;
            /** Format: int64 */
            asked: number;
            /** Format: int64 */
            blocked: number;
            /**
             * Format: int64
             * @description In millionths.
             */
            cost: number;
            /** Format: int64 */
            declined: number;
            /** Format: int64 */
            denied: number;
            /** Format: int64 */
            expired: number;
            /** Format: date-time */
            hour: string;
            /**
             * Format: int64
             * @description Allowed calls that only observe mode let through.
             */
            observed: number;
            /** Format: int64 */
            tokens: number;
            /**
             * Format: int64
             * @description Summed over approved and declined calls.
             */
            waited_ms: number;
        };
        InboxEvent: {
            /** Format: int64 */
            blocked: number;
            /** @description The id and digest of the newest call. */
            newest?: string;
            /** Format: int64 */
            pending: number;
            /** Format: int64 */
            unknown: number;
        };
        LedgerRun: {
            /** Format: date-time */
            active: string;
            agent?: string;
            caller: components["schemas"]["Caller"];
            /** Format: date-time */
            created: string;
            id: string;
            private?: boolean;
            /** Format: date-time */
            since: string;
            standing?: boolean;
            stop?: components["schemas"]["Stop"];
            taint?: components["schemas"]["Source"];
            title?: string;
            used: components["schemas"]["Usage"];
        };
        Limits: {
            /** Format: int64 */
            calls?: number;
            /** Format: int64 */
            external_calls?: number;
            /** Format: int64 */
            seconds?: number;
            /** Format: int64 */
            tokens?: number;
        };
        Line: {
            call?: string;
            /** @enum {string} */
            role: "user" | "assistant" | "tool" | "notice";
            /** @enum {string} */
            status?: "ok" | "error" | "invalid" | "denied" | "blocked" | "pending" | "running" | "declined" | "expired" | "unknown";
            text: string;
            tool?: string;
        };
        Me: {
            caller: components["schemas"]["Caller"];
            /** @description Why the config file was not reloaded. The last good one is in force. */
            config_error?: string;
            /**
             * @description In observe mode nothing is stopped.
             * @enum {string}
             */
            mode: "enforce" | "observe";
            /** @enum {string} */
            taint: "guarded" | "strict";
            version: string;
        };
        Message: {
            /** @description Answer at once, with the status working. */
            async?: boolean;
            /** @description At most 32 KiB. */
            message: string;
            /** @description The chat to go on with. Leave it out to start one. */
            sessionId?: string | null;
        };
        Note: {
            id: string;
            text: string;
            title: string;
            untrusted?: boolean;
        };
        Retro: {
            /** @description Only the latest part of the period was read. */
            partial: boolean;
            suggestions: components["schemas"]["Suggestion"][];
        };
        Rotation: {
            /** @description Default: the token expires when it would have. */
            expires_in?: string;
            /** @description How long the old secret still works, up to 30d. Default: not at all. */
            overlap?: string;
        };
        RuleFigures: {
            /** Format: int64 */
            allowed: number;
            /** Format: int64 */
            approved: number;
            /** Format: int64 */
            asked: number;
            /** Format: int64 */
            blocked: number;
            /**
             * Format: int64
             * @description In millionths.
             */
            cost: number;
            /** Format: int64 */
            declined: number;
            /** Format: int64 */
            denied: number;
            /** Format: int64 */
            expired: number;
            /**
             * Format: int64
             * @description Allowed calls that only observe mode let through.
             */
            observed: number;
            rule: string;
            /** Format: int64 */
            tokens: number;
            tool: string;
            /**
             * Format: int64
             * @description Summed over approved and declined calls.
             */
            waited_ms: number;
        };
        Run: {
            /** Format: date-time */
            active: string;
            agent?: string;
            caller: components["schemas"]["Caller"];
            /** Format: date-time */
            created: string;
            id: string;
            limits: components["schemas"]["Limits"];
            private?: boolean;
            /** Format: date-time */
            since: string;
            standing?: boolean;
            stop?: components["schemas"]["Stop"];
            taint?: components["schemas"]["Source"];
            title?: string;
            used: components["schemas"]["Usage"];
        };
        Runs: {
            /** @description The cursor of the next page, if there may be one. */
            next?: string;
            runs: components["schemas"]["Run"][];
        };
        ServerHealth: {
            error?: string;
            name: string;
            protocol?: string;
            /** Format: int64 */
            restarts: number;
            /** Format: date-time */
            since: string;
            /** @enum {string} */
            state: "starting" | "up" | "down";
            /** @description The end of what a failed process wrote there. */
            stderr?: string;
            /** Format: int64 */
            tools: number;
        };
        Session: {
            caller: components["schemas"]["Caller"];
            /** @description Send it as the header Countersign-Key, with the cookie. It is given only this once. */
            key: string;
        };
        SignInLink: {
            url: string;
        };
        SignInMethods: {
            /** @description What to call the provider. */
            sso_title?: string;
            /** @description Where a browser starts single sign-on, with ?next=PATH. Absent if there is none. */
            sso_url?: string;
        };
        Signers: {
            approvers?: string[];
            not_self?: boolean;
            /** Format: int64 */
            quorum?: number;
        };
        Skip: {
            path: string;
            reason: string;
        };
        Source: {
            /** Format: date-time */
            at: string;
            call?: string;
            name: string;
        };
        Stop: {
            /** Format: date-time */
            at: string;
            by: string;
            reason?: string;
        };
        Stops: {
            stops: components["schemas"]["CountersignStop"][];
        };
        Suggestion: {
            advice: string;
            /** Format: int64 */
            approved: number;
            /** Format: int64 */
            declined: number;
            effect: components["schemas"]["Effect"];
            /** Format: int64 */
            observed: number;
            proposal?: string;
            rule: string;
            server?: string;
            /** Format: int64 */
            stopped: number;
            tool: string;
        };
        Summary: {
            sessionId: string;
            title: string;
            /** Format: date-time */
            updated: string;
            /** @description A call of the chat has not ended. */
            waiting: boolean;
        };
        Switch: {
            all?: boolean;
            on: boolean;
            reason?: string;
            run?: string;
            tenant?: string;
        };
        TenantFigures: {
            /** Format: int64 */
            allowed: number;
            /** Format: int64 */
            approved: number;
            /** Format: int64 */
            asked: number;
            /** Format: int64 */
            blocked: number;
            /**
             * Format: int64
             * @description In millionths.
             */
            cost: number;
            /** Format: int64 */
            declined: number;
            /** Format: int64 */
            denied: number;
            /** Format: int64 */
            expired: number;
            /**
             * Format: int64
             * @description Allowed calls that only observe mode let through.
             */
            observed: number;
            tenant: string;
            /** Format: int64 */
            tokens: number;
            /**
             * Format: int64
             * @description Summed over approved and declined calls.
             */
            waited_ms: number;
        };
        Timeline: {
            calls: components["schemas"]["Call"][];
            /** @description The cursor of the next page, if there may be one. */
            next?: string;
        };
        Token: {
            /** @description The admin who created it. */
            by: string;
            /** Format: date-time */
            created: string;
            /** Format: date-time */
            expires?: string;
            name: string;
            roles?: string[];
            /** Format: date-time */
            rotated?: string;
            tenant: string;
            /** @description The bearer token. It is given once, on creation or rotation. */
            token?: string;
            tools?: string[];
            user?: string;
        };
        TokenRequest: {
            /** @description Such as 90d. Default: never. */
            expires_in?: string;
            /** @description Letters, digits, dots, dashes and underscores. */
            name: string;
            /** @description Any of agent and harness, or any of approver and admin. */
            roles: string[];
            /** @description Default: the admin's own. */
            tenant?: string;
            /** @description The only tools that it sees; * stands for any text. */
            tools?: string[];
            /** @description The person for whom it acts. With * an agent names one in each request. */
            user?: string;
        };
        Tokens: {
            tokens: components["schemas"]["Token"][];
        };
        ToolInfo: {
            change?: string;
            description?: string;
            destinations?: string[];
            digest?: string;
            fault?: string;
            hosted?: boolean;
            inputSchema?: unknown;
            name: string;
            previews: boolean;
            risk: string;
            server?: string;
            trusted: boolean;
        };
        Trial: {
            /** @description A JSON object. */
            arguments?: unknown;
            /** @description The same as JSON text, in place of arguments. */
            arguments_text?: string;
            /** @description The agent of your tenant that would make the call. */
            caller?: string;
            /** @description Suppose that the run has seen private data. */
            private?: boolean;
            /** @description Suppose that the run has read untrusted content. */
            tainted?: boolean;
            tool: string;
            /** @description Suppose that the user asked this. */
            user_request?: string;
        };
        TrustedFiles: {
            /** @description As the list of untrusted files gives them. */
            paths: string[];
        };
        Usage: {
            /** Format: int64 */
            calls: number;
            /** Format: int64 */
            external_calls: number;
            /** Format: int64 */
            tokens: number;
        };
        Verification: {
            /**
             * Format: int64
             * @description How many signed checkpoints the log was held against.
             */
            checkpoints?: number;
            /**
             * Format: date-time
             * @description The time before which retention has removed records.
             */
            cut?: string;
            /** @description Where each chain ends. */
            heads: components["schemas"]["Head"][];
            intact: boolean;
            /**
             * Format: int64
             * @description How many of those name records that retention has removed.
             */
            outlived?: number;
            /** @description The first change that was found. */
            problem?: string;
            /** Format: int64 */
            records: number;
        };
        Withdrawal: {
            /** @description Passed to the model. */
            reason?: string;
        };
        WorkspaceList: {
            runs: components["schemas"]["LedgerRun"][];
            /** @description The folder that runs work on. Empty if the config names none. */
            source: string;
            /** @description Files in that folder that came from a tainted run, and taint their readers. */
            untrusted: string[];
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export interface operations {
    getChat: {
        parameters: {
            query?: {
                /** @description Without it, the most recently active chat, or an empty one. */
                sessionId?: string;
                /** @description The version that the client has. */
                after?: number;
                /** @description How long to wait for another version, such as 25s. At most 1m. */
                wait?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Chat"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    sendMessage: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Message"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Chat"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    listChats: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Chats"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    decideChat: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ChatDecision"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Chat"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    listApprovals: {
        parameters: {
            query?: {
                /** @description Default: pending,blocked. */
                status?: ("pending" | "blocked" | "unknown")[] | null;
                /** @description The most items to return. */
                limit?: number;
                /** @description The next of the previous page. */
                cursor?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Approvals"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    getApproval: {
        parameters: {
            query?: {
                /** @description How long to wait for the call to end, such as 5s. At most 5m. */
                wait?: string;
            };
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    decide: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Decision"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    editCall: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Edit"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    settleCall: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Finding"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    withdrawApproval: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Withdrawal"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    searchAudit: {
        parameters: {
            query?: {
                /** @description Text anywhere in the record, in any letter case. */
                text?: string;
                call?: string;
                run?: string;
                tenant?: string;
                caller?: string;
                tool?: string;
                event?: string;
                status?: string;
                verdict?: string;
                rule?: string;
                since?: string;
                until?: string;
                /** @description The most items to return. */
                limit?: number;
                /** @description The next of the previous page. */
                cursor?: string;
                /** @description Which come first. Default: newest. With oldest, the cursor also finds records that are written later. */
                order?: "newest" | "oldest";
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["AuditPage"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    exportAudit: {
        parameters: {
            query?: {
                /** @description Text anywhere in the record, in any letter case. */
                text?: string;
                call?: string;
                run?: string;
                tenant?: string;
                caller?: string;
                tool?: string;
                event?: string;
                status?: string;
                verdict?: string;
                rule?: string;
                since?: string;
                until?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/jsonl": string;
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    verifyAudit: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Verification"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    getCall: {
        parameters: {
            query?: {
                /** @description How long to wait for the call to end, such as 5s. At most 5m. */
                wait?: string;
            };
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    undoCall: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    getDashboard: {
        parameters: {
            query: {
                /** @description At most 92 days ago. */
                since: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Dashboard"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    getRetro: {
        parameters: {
            query: {
                /** @description At most 92 days ago. */
                since: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Retro"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    followInbox: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": components["schemas"]["InboxEvent"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    explainCall: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Trial"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    listGrants: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Grants"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    issueGrant: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["GrantRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Grant"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    revokeGrant: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Done"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    getMe: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Me"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    listRuns: {
        parameters: {
            query?: {
                /** @description The most items to return. */
                limit?: number;
                /** @description The next of the previous page. */
                cursor?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Runs"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    getRun: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Run"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    listRunCalls: {
        parameters: {
            query?: {
                /** @description The most items to return. */
                limit?: number;
                /** @description The next of the previous page. */
                cursor?: string;
            };
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Timeline"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    resetRun: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description A run's id, or standing for the caller's standing run. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Run"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    getWorkspace: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Diff"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    applyWorkspace: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Application"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Diff"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    discardWorkspace: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Done"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    signIn: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Credentials"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    "Set-Cookie"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Session"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    signOut: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    "Set-Cookie"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Done"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    createSignInLink: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SignInLink"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    getSignInMethods: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SignInMethods"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    listStops: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Stops"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    setStop: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Switch"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Stops"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    listTokens: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Tokens"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    createToken: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["TokenRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Token"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    revokeToken: {
        parameters: {
            query?: {
                /** @description Default: the admin's own. */
                tenant?: string;
            };
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Token"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    rotateToken: {
        parameters: {
            query?: {
                /** @description Default: the admin's own. */
                tenant?: string;
            };
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Rotation"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Token"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    listTools: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Catalog"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    acceptToolChange: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Acceptance"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Done"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    listWorkspaces: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["WorkspaceList"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
    trustFiles: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["TrustedFiles"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Done"];
                };
            };
            /** @description Error */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["ErrorModel"];
                };
            };
        };
    };
}
