package signing

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
)

// DefaultBrand is the name in header names and the user agent unless the
// operator gives another.
const DefaultBrand = "Elido"

var brandPattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]{0,38}[A-Za-z0-9])?$`)

// builtIn is written only by init functions.
var builtIn []func(brand string) *Scheme

func register(build func(brand string) *Scheme) { builtIn = append(builtIn, build) }

// Set is the schemes that one installation offers.
type Set struct {
	schemes map[string]*Scheme
}

// NewSet returns the built-in schemes under brand ("" is [DefaultBrand]),
// and the operator's own.
func NewSet(brand string, custom []Custom) (*Set, error) {
	brand = cmp.Or(brand, DefaultBrand)
	if !brandPattern.MatchString(brand) {
		return nil, domain.InvalidField("brand", "goes into header names, so use at most 40 letters, digits and inner hyphens, such as Acme")
	}
	set := &Set{schemes: map[string]*Scheme{}}
	for _, build := range builtIn {
		s := build(brand)
		if name := repeatedName(s.headers); name != "" {
			return nil, domain.InvalidField("brand", "would send the header %s twice; choose another", name)
		}
		set.schemes[s.Name] = s
	}
	for i, c := range custom {
		if field, problem := c.problem(); problem != "" {
			return nil, domain.InvalidField(fmt.Sprintf("schemes[%d].%s", i, field), "%s", problem)
		}
		if set.schemes[c.Name] != nil {
			return nil, domain.InvalidField(fmt.Sprintf("schemes[%d].name", i), "there is already a scheme called %s; choose another name", c.Name)
		}
		s := c.scheme(brand)
		if name := repeatedName(s.headers); name != "" {
			return nil, domain.InvalidField(fmt.Sprintf("schemes[%d]", i), "would send the header %s twice; give each header one job", name)
		}
		set.schemes[s.Name] = s
	}
	return set, nil
}

func repeatedName(headers []header) string {
	seen := map[string]bool{}
	for _, h := range headers {
		name := strings.ToLower(h.name)
		if seen[name] {
			return h.name
		}
		seen[name] = true
	}
	return ""
}

// Get returns the scheme of that name.
func (set *Set) Get(name string) (*Scheme, error) {
	if s := set.schemes[name]; s != nil {
		return s, nil
	}
	return nil, domain.InvalidField("scheme", "there is no scheme %.40q; use one of %s", name, strings.Join(set.Names(), ", "))
}

// Names lists the schemes in alphabetical order.
func (set *Set) Names() []string { return slices.Sorted(maps.Keys(set.schemes)) }

// Detect returns the scheme that a captured request most looks like. It is for
// diagnosis: a receiver that let requests choose would accept the weakest scheme.
func (set *Set) Detect(headers domain.Headers) (*Scheme, error) {
	var best *Scheme
	bestScore := 0
	for _, name := range set.Names() {
		s := set.schemes[name]
		if score := s.resemblance(headers); score > bestScore {
			best, bestScore = s, score
		}
	}
	if best == nil {
		return nil, domain.InvalidField("headers", "none is the signature header of a known scheme (%s); include all of the request's headers, and give the brand or custom schemes if the sender has any", strings.Join(set.Names(), ", "))
	}
	return best, nil
}

// resemblance is 0 without a signature header. Otherwise it counts the
// scheme's headers that are present, and a well-formed signature above them all.
func (s *Scheme) resemblance(headers domain.Headers) int {
	claim := s.Read(headers)
	if len(claim.signatures) == 0 {
		return 0
	}
	score := 1
	if len(s.decode(claim.signatures)) > 0 {
		score += len(headers)
	}
	for _, h := range s.headers {
		if headers.Get(h.name) != "" {
			score++
		}
	}
	return score
}
