package dashboard

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"sync"
)

//go:embed templates static samples
var files embed.FS

// templates are parsed for the first page, so a node that serves none pays nothing.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/*.html"))
})

const defaultLogo = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="8" fill="#%s"/>` +
	`<g fill="none" stroke="#%s" stroke-width="2.4" stroke-linecap="round" stroke-linejoin="round">` +
	`<circle cx="20" cy="8.5" r="2.2"/><path d="M20 11v9a5 5 0 0 1-10 0v-4l3 2.5"/></g></svg>`

type asset struct {
	contentType, version string
	body                 []byte
}

func newAsset(contentType string, body []byte) *asset {
	return &asset{contentType, fmt.Sprintf("%.6x", sha256.Sum256(body)), body}
}

// brand is the operator's look, and the assets that carry it.
type brand struct {
	Name   string
	assets func() map[string]*asset
}

func newBrand(name, color string, logo *asset) *brand {
	return &brand{name, sync.OnceValue(func() map[string]*asset {
		css := fmt.Appendf(nil, ":root{--brand:#%s;--on-brand:#%s}\n", color, textOn(color))
		for _, part := range []string{"base", "layout", "controls", "content"} {
			css = append(css, embedded("static/"+part+".css")...)
		}
		return map[string]*asset{
			"logo":    logo,
			"app.css": newAsset("text/css; charset=utf-8", css),
			"app.js":  newAsset("text/javascript; charset=utf-8", append(embedded("static/app.js"), embedded("static/live.js")...)),
		}
	})}
}

func embedded(name string) []byte {
	body, err := files.ReadFile(name)
	if err != nil {
		panic(err) // the names are constants
	}
	return body
}

// AssetURL returns a URL that changes with the asset's content.
func (v *pageRequest) AssetURL(name string) string {
	return v.d.basePath + "/assets/" + name + "?v=" + v.Brand.assets()[name].version
}

func (d *Dashboard) serveAsset(w http.ResponseWriter, r *http.Request) {
	a := d.brand.assets()[r.PathValue("name")]
	if a == nil {
		http.NotFound(w, r)
		return
	}
	// During an upgrade, another node's page may ask for a version that this one lacks.
	if r.URL.Query().Get("v") == a.version {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	// An SVG logo may style itself, but runs nothing even if opened as a page.
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; sandbox")
	w.Header().Set("Content-Type", a.contentType)
	_, _ = w.Write(a.body)
}
