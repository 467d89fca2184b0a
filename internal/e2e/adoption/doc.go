// Package adoption tests what another product needs to adopt Hooklog: ordinary
// input, the white-label profiles and customer self-service.
package adoption
