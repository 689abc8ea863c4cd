package config

// Model names the model behind the chat.
type Model struct {
	Provider string `yaml:"provider" enum:"anthropic,openai" doc:"anthropic, or openai for any OpenAI-compatible endpoint."`
	Name     string `yaml:"name" doc:"The model's name at its provider."`
	URL      string `yaml:"url" doc:"The endpoint's base URL. Default: the provider's own."`
	Key      string `yaml:"key" value:"secret" doc:"The API key, best as ${NAME} or ${file:PATH}."`
}
