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
	const anyBase64 = base64URL | plusSlash | equals
	return []pattern{
		token("countersign-token", "cst_", alnum, 26, long),

		// Source hosts, registries and CI.
		token("github-token", "ghp_|gho_|ghu_|ghs_|ghr_", alnum, 30, long),
		token("github-token", "github_pat_", word, 40, long),
		token("gitlab-token", "glpat-|gldt-|glrt-|glptt-|glcbt-|gloas-|glagent-|glsoat-|glft-|glimt-", base64URL|dot, 20, long),
		token("atlassian-token", "ATATT3|ATCTT3", base64URL|equals, 60, long),
		token("npm-token", "npm_", alnum, 36, 48),
		token("pypi-token", "pypi-AgE", base64URL, 40, endless),
		token("rubygems-token", "rubygems_", hexDigit, 48, 64),
		token("nuget-key", "oy2", lower|digit, 43, 43),
		token("docker-token", "dckr_pat_|dckr_oat_", base64URL, 20, long),
		token("jfrog-key", "AKCp", alnum, 69, 69),
		token("circleci-token", "CCIPAT_|CCIPRJ_", word, 40, long),
		token("buildkite-token", "bkua_", alnum, 40, long),
		token("sonar-token", "squ_|sqp_|sqa_", hexDigit, 40, 40),
		token("sourcegraph-token", "sgp_", hexDigit|underscore, 40, 64),

		// Clouds and infrastructure.
		token("aws-access-key", "AKIA|ASIA|ABIA|ACCA", upper|digit, 16, 16),
		as(namedShape, token("aws-secret-key", "secret_access_key|SECRET_ACCESS_KEY|ecretAccessKey", base64Std, 40, 40)),
		as(namedShape, token("aws-session-token", "aws_session_token|AWS_SESSION_TOKEN|SessionToken", base64Std|equals, 100, endless)),
		token("aws-bedrock-key", "ABSKQmVkcm9ja0FQSUtleS|bedrock-api-key-", base64Std|equals, 60, endless),
		token("google-api-key", "AIza", base64URL, 35, 40),
		token("google-oauth-token", "ya29.", base64URL|dot, 30, endless),
		token("google-client-secret", "GOCSPX-", base64URL, 24, long),
		as(tailShape, token("azure-key", "AccountKey=|SharedAccessKey=", base64Std|equals, 40, long)),
		token("alibaba-access-key", "LTAI", alnum, 20, 20),
		token("digitalocean-token", "dop_v1_|doo_v1_|dor_v1_", hexDigit, 64, 64),
		token("heroku-token", "HRKU-", base64URL, 36, long),
		token("netlify-token", "nfp_", alnum, 36, 40),
		token("fly-token", "fm2_", base64Std|equals, 100, endless),
		token("tailscale-key", "tskey-", lower, 3, 8, part{"-", alnum, 8, 32}, part{"-", alnum, 16, long}),
		random(token("vault-token", "hvs.|hvb.|hvr.", base64URL, 24, long)),
		as(tailShape, token("terraform-token", ".atlasv1.", base64URL|equals, 60, long)),
		token("pulumi-token", "pul-", hexDigit, 40, 40),
		token("doppler-token", "dp.pt.|dp.st.|dp.sa.|dp.ct.", base64URL|dot, 40, long),
		token("1password-token", "ops_eyJ", anyBase64, 100, endless),
		token("age-key", "AGE-SECRET-KEY-1", upper|digit, 58, 58),
		token("databricks-token", "dapi", hexDigit, 32, 32),
		token("planetscale-token", "pscale_tkn_|pscale_pw_|pscale_oauth_", base64URL, 32, long),
		token("supabase-token", "sbp_", hexDigit, 40, 40),
		token("supabase-token", "sb_secret_", base64URL, 24, long),

		// Models and search.
		token("anthropic-key", "sk-ant-", base64URL, 32, long),
		token("openrouter-key", "sk-or-v1-", hexDigit, 64, 64),
		token("openai-key", "sk-proj-|sk-svcacct-|sk-admin-", base64URL, 32, long),
		token("openai-key", "sk-", alnum, 32, 64),
		token("huggingface-token", "hf_", alnum, 34, 40),
		token("groq-key", "gsk_", alnum, 48, 56),
		token("xai-key", "xai-", alnum, 80, 80),
		token("perplexity-key", "pplx-", alnum, 48, 56),
		token("replicate-token", "r8_", alnum, 37, 40),
		token("langsmith-key", "lsv2_pt_|lsv2_sk_", word, 32, long),
		token("pinecone-key", "pcsk_", word, 50, long),
		random(token("tavily-key", "tvly-", base64URL, 32, long)),

		// Messages and documents.
		token("slack-token", "xoxb-|xoxp-|xoxa-|xoxr-|xoxs-|xoxc-|xoxe-|xapp-", digit, 1, 20, part{"-", base64URL, 8, long}),
		as(tailShape, token("slack-webhook", "hooks.slack.com/services/|hooks.slack.com/triggers/", upper|digit, 8, 16, part{"/", alnum, 8, 24}, part{"/", alnum, 20, 64})),
		as(tailShape, token("discord-webhook", "discord.com/api/webhooks/|discordapp.com/api/webhooks/", digit, 16, 22, part{"/", base64URL, 60, long})),
		as(telegramShape, token("telegram-token", ":AA", base64URL, 32, 34)),
		token("sendgrid-key", "SG.", base64URL, 20, 24, part{".", base64URL, 39, 50}),
		token("brevo-key", "xkeysib-", hexDigit, 64, 64, part{"-", alnum, 16, 16}),
		token("notion-token", "ntn_", alnum, 40, 50),
		token("linear-key", "lin_api_|lin_oauth_", alnum, 40, long),
		token("figma-token", "figd_", base64URL, 40, long),
		token("postman-key", "PMAK-", hexDigit, 24, 24, part{"-", hexDigit, 34, 34}),

		// Payments and monitoring.
		token("stripe-key", "sk_live_|rk_live_|sk_test_|rk_test_", alnum, 16, long),
		token("webhook-secret", "whsec_", base64Std|equals, 24, long),
		token("square-token", "sq0atp-|sq0csp-", base64URL, 22, long),
		token("shopify-token", "shpat_|shpca_|shppa_|shpss_", hexDigit, 32, 64),
		token("sentry-token", "sntrys_|sntryu_", anyBase64, 60, long),
		token("grafana-token", "glsa_|glc_", word|plusSlash|equals, 40, long),
		token("newrelic-key", "NRAK-", upper|digit, 27, 27),
		token("dynatrace-token", "dt0c01.", upper|digit, 24, 24, part{".", upper | digit, 64, 64}),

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
