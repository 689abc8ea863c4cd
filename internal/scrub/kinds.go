package scrub

import "math"

// patterns lists what is recognised without being known. Lengths are looser
// than the vendors' present ones wherever the prefix alone is unmistakable,
// since vendors lengthen tokens and output gets cut.
func patterns() []pattern {
	const long, endless = 2048, math.MaxInt
	token := func(kind, anchors string, set class, least, most int, rest ...part) pattern {
		return pattern{kind: kind, anchors: anchors, parts: append([]part{{"", set, least, most}}, rest...)}
	}
	random := func(p pattern) pattern {
		p.random = true
		return p
	}
	as := func(s shape, p pattern) pattern {
		p.shape = s
		return p
	}
	led := func(set class, least, most int, p pattern) pattern {
		p.shape, p.lead = innerShape, part{"", set, least, most}
		return p
	}
	const anyBase64, entra = base64URL | plusSlash | equals, base64URL | dot | tilde
	return []pattern{
		token("countersign-token", "cst_", alnum, 26, long),

		// Source hosts, registries and CI.
		token("github-token", "ghp_|gho_|ghu_|ghs_|ghr_", alnum, 30, long),
		token("github-token", "ghs_", alnum, 1, 24, part{"_eyJ", base64URL | dot, 30, endless}),
		token("github-token", "github_pat_", word, 40, long),
		token("gitlab-token", "glpat-|gldt-|glrt-|glrtr-|glptt-|glcbt-|gloas-|glagent-|glsoat-|glft-|glimt-|glffct-|glwt-|GR1348941", base64URL|dot, 20, long),
		token("atlassian-token", "ATATT3|ATCTT3", anyBase64, 60, long),
		random(token("atlassian-token", "ATBB", alnum, 28, 40)),
		token("npm-token", "npm_", alnum, 36, 48),
		token("pypi-token", "pypi-AgE", base64URL, 40, endless),
		token("rubygems-token", "rubygems_", hexDigit, 48, 64),
		token("nuget-key", "oy2", lower|digit, 43, 43),
		token("docker-token", "dckr_pat_|dckr_oat_", base64URL, 20, long),
		token("jfrog-key", "AKCp", alnum, 68, 70),
		token("jfrog-key", "cmVmdGtu", alnum, 56, 56),
		token("circleci-token", "CCIPAT_|CCIPRJ_", word, 40, long),
		token("buildkite-token", "bkua_", alnum, 40, long),
		token("buildkite-token", "bkaa_|bkaj_|bkar_|bkct_|bkpt_|bkpat_|bkps_", base64URL|dot, 50, long),
		token("sonar-token", "squ_|sqp_|sqa_", hexDigit, 40, 40),
		token("sonar-token", "sqco_", alnum, 59, 59),
		token("sourcegraph-token", "sgp_|sgp_local_|slk_", hexDigit|underscore, 40, 64),

		// Clouds and infrastructure.
		token("aws-access-key", "AKIA|ASIA|ABIA|ACCA", upper|digit, 16, 16),
		as(namedShape, token("aws-secret-key", "secret_access_key|SECRET_ACCESS_KEY|ecretAccessKey", base64Std, 40, 40)),
		as(namedShape, token("aws-session-token", "aws_session_token|AWS_SESSION_TOKEN|SessionToken", base64Std|equals, 100, endless)),
		token("aws-bedrock-key", "ABSKQmVkcm9ja0FQSUtleS|bedrock-api-key-", base64Std|equals, 60, endless),
		random(token("aws-bedrock-key", "ABSK", base64Std|equals, 109, 272)),
		token("google-api-key", "AIza", base64URL, 35, 40),
		token("google-api-key", "AQ.Ab8", base64URL, 40, long),
		token("google-oauth-token", "ya29.", base64URL|dot, 30, endless),
		token("google-client-secret", "GOCSPX-", base64URL, 24, long),
		as(tailShape, token("azure-key", "AccountKey=|SharedAccessKey=", base64Std|equals, 40, long)),
		led(alnum, 52, 52, token("azure-key", "JQQJ99", alnum, 26, 30)),
		led(entra, 3, 3, token("azure-client-secret", "7Q~|8Q~", entra, 31, 34)),
		token("alibaba-access-key", "LTAI", alnum, 17, 21),
		token("digitalocean-token", "dop_v1_|doo_v1_|dor_v1_", hexDigit, 64, 64),
		token("heroku-token", "HRKU-", base64URL, 36, long),
		token("netlify-token", "nfp_|nfc_|nfo_|nfu_|nfb_", alnum, 36, 40),
		token("fly-token", "fm2_|fm1a_|fm1r_", base64Std|equals, 100, endless),
		random(token("fly-token", "fo1_", base64URL, 43, 43)),
		random(token("vercel-token", "vcp_|vca_|vci_|vck_|vcr_", base64URL, 56, 56)),
		token("render-key", "rnd_", alnum, 28, 28),
		token("openshift-token", "sha256~", base64URL, 43, 43),
		token("tailscale-key", "tskey-", lower, 3, 8, part{"-", alnum, 8, 32}, part{"-", alnum, 16, long}),
		random(token("vault-token", "hvs.|hvb.|hvr.", base64URL, 24, long)),
		as(tailShape, token("terraform-token", ".atlasv1.", base64URL|equals, 60, long)),
		token("pulumi-token", "pul-", hexDigit, 40, 40),
		token("doppler-token", "dp.pt.|dp.st.|dp.sa.|dp.ct.|dp.scim.|dp.audit.", base64URL|dot, 40, long),
		token("1password-token", "ops_eyJ", anyBase64, 100, endless),
		token("age-key", "AGE-SECRET-KEY-1|AGE-SECRET-KEY-PQ-1", upper|digit, 58, 58),
		token("databricks-token", "dapi", hexDigit, 32, 32),
		token("planetscale-token", "pscale_tkn_|pscale_pw_|pscale_oauth_", base64URL|equals|dot, 32, long),
		token("supabase-token", "sbp_|sbp_oauth_", hexDigit, 40, 40),
		token("supabase-token", "sb_secret_", base64URL, 24, long),
		token("neon-key", "napi_", alnum, 64, 64),
		token("mongodb-secret", "mdb_sa_sk_", base64URL, 40, long),

		// Models and search.
		token("anthropic-key", "sk-ant-", base64URL, 32, long),
		token("openrouter-key", "sk-or-v1-", hexDigit, 64, 64),
		token("openai-key", "sk-proj-|sk-svcacct-|sk-service-|sk-admin-", base64URL, 32, long),
		token("openai-key", "sk-", alnum, 32, 64),
		token("huggingface-token", "hf_|api_org_", alnum, 34, 40),
		token("groq-key", "gsk_", alnum, 48, 56),
		random(token("xai-key", "xai-", base64URL, 70, 120)),
		token("perplexity-key", "pplx-", alnum, 48, 56),
		token("replicate-token", "r8_", alnum, 37, 40),
		random(token("replicate-token", "r8_", base64URL, 37, 37)),
		token("nvidia-key", "nvapi-", base64URL, 60, long),
		token("together-key", "tgp_v1_", base64URL, 43, long),
		token("cerebras-key", "csk-", alnum, 48, 48),
		token("wandb-key", "wandb_v1_", word, 60, long),
		token("langsmith-key", "lsv2_pt_|lsv2_sk_", word, 32, long),
		token("pinecone-key", "pcsk_", word, 50, long),
		random(token("tavily-key", "tvly-", base64URL, 32, long)),

		// Messages and documents.
		token("slack-token", "xoxb-|xoxp-|xoxa-|xoxr-|xoxs-|xoxo-|xoxc-|xoxe-|xapp-", digit, 1, 20, part{"-", base64URL, 8, long}),
		token("slack-token", "xoxd-", anyBase64|percentSign, 60, long),
		as(tailShape, token("slack-webhook", "hooks.slack.com/services/|hooks.slack.com/triggers/", upper|digit, 8, 16, part{"/", alnum, 8, 24}, part{"/", alnum, 20, 64})),
		as(tailShape, token("slack-webhook", "hooks.slack.com/workflows/", upper|digit, 8, 16, part{"/", alnum, 8, 24}, part{"/", digit, 8, 24}, part{"/", alnum, 20, 64})),
		as(tailShape, token("discord-webhook", "discord.com/api/webhooks/|discordapp.com/api/webhooks/", digit, 16, 22, part{"/", base64URL, 60, long})),
		led(digit, 8, 12, token("telegram-token", ":AA", base64URL, 32, 34)),
		token("sendgrid-key", "SG.", base64URL, 20, 24, part{".", base64URL, 39, 50}),
		token("brevo-key", "xkeysib-", hexDigit, 64, 64, part{"-", alnum, 16, 16}),
		token("notion-token", "ntn_", alnum, 40, 50),
		random(token("notion-token", "secret_", alnum, 43, 43)),
		token("linear-key", "lin_api_|lin_oauth_", alnum, 40, long),
		token("figma-token", "figd_|figp_|figu_|figo_", base64URL|equals, 38, long),
		token("postman-key", "PMAK-", hexDigit, 24, 24, part{"-", hexDigit, 34, 34}),
		token("hubspot-token", "pat-na1-|pat-eu1-", hexDigit|dash, 36, 36),

		// Payments and monitoring.
		token("stripe-key", "sk_live_|rk_live_|sk_test_|rk_test_|sk_prod_|rk_prod_", alnum, 16, long),
		token("webhook-secret", "whsec_", base64Std|equals, 24, long),
		token("square-token", "sq0atp-|sq0csp-", base64URL, 22, long),
		token("shopify-token", "shpat_|shpca_|shppa_|shpss_", hexDigit, 32, 64),
		token("sentry-token", "sntrys_|sntryu_|sntrya_|sntryi_", anyBase64, 60, long),
		token("grafana-token", "glsa_|glc_", word|plusSlash|equals, 32, long),
		token("grafana-token", "eyJrIjoi", base64Std|equals, 40, long),
		token("posthog-key", "phx_", alnum, 41, 49),
		token("newrelic-key", "NRAK-", upper|digit, 27, 27),
		token("newrelic-key", "NRII-", base64URL, 32, 32),
		token("dynatrace-token", "dt0c01.", upper|digit, 24, 24, part{".", upper | digit, 64, 64}),
		token("dynatrace-token", "dt0s", digit, 2, 2, part{".", upper | digit, 8, 24}, part{".", upper | digit, 64, 64}),

		// Formats of no one vendor.
		token("jwt", "eyJ", base64URL, 10, long, part{".ey", base64URL, 8, endless}, part{".", base64URL, 0, endless}),
		{kind: "private-key", anchors: "PRIVATE KEY", shape: keyShape},
		{kind: "private-key", anchors: "Private-Lines: ", shape: puttyShape},
		{kind: "url-password", anchors: "://", shape: urlShape},
		{kind: "connection-password", anchors: "@tcp(|@unix(", shape: dsnShape},
		{kind: "connection-password", anchors: "assword=|Pwd=|PWD=|pwd=", shape: fieldShape},
		{kind: "authorization", anchors: "uthorization|UTHORIZATION", shape: headerShape},
		random(as(namedShape, token("api-key", "-api-key|-Api-Key|-API-Key|-API-KEY", token68, 20, long))),
		random(as(namedShape, token("oauth-secret", "access_token|refresh_token|client_secret", token68, 24, endless))),
		{kind: "env-secret", anchors: "PASSWORD=|PASSWD=|_PASS=|PASSPHRASE=|SECRET=|TOKEN=|KEY=|KEY_BASE=", shape: envShape},
	}
}
