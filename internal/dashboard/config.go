package dashboard

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/hooklog/hooklog/internal/oidc"
)

// Config is embedded in the flags of hooklog serve.
type Config struct {
	Name         string   `name:"dashboard-name" env:"HOOKLOG_DASHBOARD_NAME" placeholder:"NAME" help:"The name that the dashboard goes by (Hooklog)."`
	Logo         string   `name:"dashboard-logo" env:"HOOKLOG_DASHBOARD_LOGO" placeholder:"FILE" help:"An SVG, PNG, JPEG or WebP file to show beside the name."`
	Color        string   `name:"dashboard-color" env:"HOOKLOG_DASHBOARD_COLOR" placeholder:"#RRGGBB" help:"The colour of the dashboard's buttons and links."`
	EmbedOrigins []string `name:"dashboard-embed-origin" env:"HOOKLOG_DASHBOARD_EMBED_ORIGIN" placeholder:"ORIGIN" help:"An origin that may show the dashboard in a frame, such as https://app.example.com. Repeatable."`

	OIDC oidc.Config `embed:"" group:"Staff sign-in"`
}

const maxLogoBytes = 512 << 10

var (
	colorForm  = regexp.MustCompile(`^#?([0-9a-f]{3}|[0-9a-f]{6})$`)
	originForm = regexp.MustCompile(`^https?://(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*(:\d{1,5})?$`)
	logoTypes  = map[string]string{".svg": "image/svg+xml", ".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".webp": "image/webp"}
)

func (c Config) brand() (*brand, error) {
	m := colorForm.FindStringSubmatch(strings.ToLower(cmp.Or(strings.TrimSpace(c.Color), "#4f46e5")))
	if m == nil {
		return nil, fmt.Errorf("--dashboard-color: %q is not a hex colour; write it like #0f766e", c.Color)
	}
	color := m[1]
	if len(color) == 3 {
		color = string([]byte{color[0], color[0], color[1], color[1], color[2], color[2]})
	}
	logo := newAsset(logoTypes[".svg"], fmt.Appendf(nil, defaultLogo, color, textOn(color)))
	if c.Logo != "" {
		var err error
		if logo, err = readLogo(c.Logo); err != nil {
			return nil, fmt.Errorf("--dashboard-logo: %w", err)
		}
	}
	return newBrand(cmp.Or(strings.TrimSpace(c.Name), "Hooklog"), color, logo), nil
}

func readLogo(path string) (*asset, error) {
	contentType := logoTypes[strings.ToLower(filepath.Ext(path))]
	if contentType == "" {
		return nil, fmt.Errorf("%q must be a file ending in .svg, .png, .jpg or .webp", path)
	}
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogoBytes {
		return nil, fmt.Errorf("%q is larger than %d KiB; use a smaller image", path, maxLogoBytes>>10)
	}
	body, err := os.ReadFile(path)
	return newAsset(contentType, body), err
}

// textOn returns black or white, whichever has more contrast with six hex digits.
func textOn(color string) string {
	var luminance float64
	for i, weight := range []float64{0.2126, 0.7152, 0.0722} {
		channel, _ := strconv.ParseUint(color[2*i:2*i+2], 16, 8)
		luminance += weight * math.Pow(float64(channel)/255, 2.2)
	}
	if luminance > 0.179 {
		return "000000"
	}
	return "ffffff"
}

// policy returns the content security policy.
func (c Config) policy() (string, error) {
	var ancestors []string
	for _, given := range c.EmbedOrigins {
		origin := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(given)), "/")
		if !originForm.MatchString(origin) {
			return "", fmt.Errorf("--dashboard-embed-origin: %q is not an origin; give a scheme and a host with no path, such as https://app.example.com", given)
		}
		ancestors = append(ancestors, origin)
	}
	return "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; " +
		"base-uri 'none'; require-trusted-types-for 'script'; frame-ancestors " + cmp.Or(strings.Join(ancestors, " "), "'none'"), nil
}
