package server

import (
	"net"
	"sync/atomic"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/tools"
	"github.com/countersign-dev/countersign/internal/workspace"
)

// ownTools returns a builder of the tools that a config turns on, and serves
// the routes of their workspaces. The builder's adopt puts its workspace in force.
func (s *Server) ownTools() func(*config.Config) (built []countersign.Tool, adopt func(), err error) {
	var current atomic.Pointer[workspace.Manager]
	s.console.routes = append(s.console.routes, func(h huma.API) { api.Workspaces(h, s.Gate, current.Load) })
	return func(cfg *config.Config) ([]countersign.Tool, func(), error) {
		m, err := tools.Workspaces(cfg, current.Load())
		if err != nil {
			return nil, nil, err
		}
		built, err := tools.Build(tools.Options{Config: cfg, Workspaces: m, ClosedPorts: s.ports(), Scrub: s.Gate.Scrub})
		return built, func() { current.Store(m) }, err
	}
}

// ports returns the listeners' ports, which no tool may reach.
func (s *Server) ports() (ports []uint16) {
	for _, socket := range append(s.agents.sockets(), s.console.sockets()...) {
		ports = append(ports, socket.Addr().(*net.TCPAddr).AddrPort().Port())
	}
	return ports
}
