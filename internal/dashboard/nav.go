package dashboard

import (
	"net/url"

	"github.com/hooklog/hooklog/domain"
)

type link struct {
	URL, Label, Icon string
	Current          bool
}

type section struct {
	name, label, icon string
	needs             domain.Permission
}

var workspaceSections = []section{
	{"endpoints", "Endpoints", "endpoint", domain.ReadWebhooks},
	{"events", "Events", "bolt", domain.ReadEverything},
	{"replays", "Replays", "replay", domain.ReadWebhooks},
	{"catalogue", "Event catalogue", "book", domain.ReadWebhooks},
	{"keys", "API keys", "key", domain.ReadEverything},
	{"audit", "Audit trail", "list", domain.ReadEverything},
	{"settings", "Plan and profile", "sliders", domain.Manage},
}

var operatorSections = []section{
	{"", "Overview", "chart", domain.ReadSystem},
	{"workspaces", "Workspaces", "grid", domain.ReadSystem},
	{"cluster", "Nodes", "server", domain.ReadSystem},
	{"sending", "Hold and cancel", "pause", domain.ReadSystem},
	{"erasure", "Erase events", "search", domain.Manage},
	{"rejected", "Rejected records", "alert", domain.ReadSystem},
	{"replays", "Replays", "replay", domain.ReadSystem},
	{"endpoints", "System endpoints", "endpoint", domain.ReadSystem},
	{"catalogue", "Event catalogue", "book", domain.ReadSystem},
	{"audit", "Audit trail", "list", domain.ReadSystem},
	{"keys", "Operator keys", "key", domain.ManageOperatorKeys},
}

// Nav lists the sections that the caller may open.
func (v *pageRequest) Nav() (links []link) {
	sections := workspaceSections
	if v.Workspace() == nil {
		sections = operatorSections
	}
	for _, s := range sections {
		if v.can(s.needs) {
			to, _ := url.JoinPath(v.Base, s.name)
			links = append(links, link{to, s.label, s.icon, s.name == v.section})
		}
	}
	return links
}

// button is a form of one button. With Warning set, it asks first.
type button struct{ CSRF, URL, Label, Class, Warning string }

func (v *pageRequest) Button(to, label, class string) button {
	return button{v.CSRF, to, label, class, ""}
}

func (v *pageRequest) Confirm(to, label, warning string) button {
	return button{v.CSRF, to, label, "danger", warning}
}
