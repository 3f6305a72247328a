# Your own rules, if you want any. Turnout follows a rule until feedback shows that it should not.

# - id: easy-refunds
#   condition:
#     prompt_length_chars: {min: 10, max: 85}
#     contains_keywords: [refund, 退款]            # any one of them
#     NOT: {contains_keywords: [lawyer, 律师]}
#   action: {model: small, fallback_chain: [large]}
#   rate_limit: 100req/minute

# - id: legal-threats
#   pinned: true                                   # always fires, and learning never changes it
#   condition: {contains_keywords: [lawyer, 律师]}
#   action: {model: large}                         # no other model sees these, unless a fallback_chain names it
