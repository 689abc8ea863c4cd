// This file keeps Go's ./... patterns out of node_modules.
module github.com/countersign-dev/countersign/web

go 1.26.0
