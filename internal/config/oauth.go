package config

import "strings"

// OAuth is how `countersign login` signs in to a server. Most need none of it.
type OAuth struct {
	ClientID     string   `yaml:"client_id" doc:"A client that is already registered. Default: one is registered at login."`
	ClientSecret string   `yaml:"client_secret" value:"secret" doc:"That client's secret, best as ${NAME} or ${file:PATH}."`
	Scopes       []string `yaml:"scopes" doc:"The scopes to ask for. Default: those that the server names."`
	Port         int      `yaml:"port" doc:"The port of the redirect to http://127.0.0.1:PORT/callback. Default: a free one."`
}

// SignsIn reports whether the server gets the tokens of `countersign login`.
func (s Server) SignsIn() bool {
	for name := range s.Headers {
		if strings.EqualFold(name, "Authorization") {
			return false
		}
	}
	return s.URL != ""
}
