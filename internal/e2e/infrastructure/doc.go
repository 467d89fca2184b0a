// Package infrastructure tests the server behind TLS, a reverse proxy and an identity provider.
package infrastructure
