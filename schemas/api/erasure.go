package api

// NewErasure is the body of POST /v1/erasures.
type NewErasure struct {
	Filter      string `json:"filter" minLength:"1" doc:"A CEL expression over type and data."`
	WorkspaceID Text   `json:"workspace_id,omitempty" doc:"An id or key; every workspace if left out."`
	Since       string `json:"since,omitempty" maxLength:"64" doc:"RFC 3339; events accepted at or after."`
	Until       string `json:"until,omitempty" maxLength:"64" doc:"RFC 3339; events accepted before. Now by default."`
	DryRun      bool   `json:"dry_run,omitempty" doc:"Count, and change nothing."`
}

// FilteredErasure says what a NewErasure erased, or would erase.
type FilteredErasure struct {
	DryRun      bool  `json:"dry_run"`
	Events      int64 `json:"events"`
	Deliveries  int64 `json:"cancelled_deliveries"`
	Rejected    int64 `json:"rejected_records" doc:"Rejected Kafka records that matched."`
	Unevaluated int64 `json:"unevaluated_events" doc:"Events on which the filter failed, by a type error or its cost. They are not erased."`
}
