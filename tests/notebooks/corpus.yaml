call_id: demo-002
review_count: 6
