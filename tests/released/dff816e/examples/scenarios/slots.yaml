# Values that every script may use as {name}. The markup is described in ../README.md.
format_version: 1
slots:
  day: [Monday, Tuesday, Wednesday, Thursday, Friday, Saturday]
  month: [January, March, April, June, July, September, October, November]
  nth: [second, fourth, ninth, twelfth, fifteenth, twentieth, twenty-third, thirtieth]
  hour: [nine, ten, eleven, two, three, four]
  first: [Nora, Felix, Priya, Oscar, Hannah, Marco, Lucy, Samuel, Rosa, Victor]
  last: [Baker, Chen, Foster, Novak, Patel, Reed, Silva, Turner]
  town: [Ashford, Milton, Riverside, Newport, Fairview, Kingston]
  item: [kettle, jacket, desk lamp, backpack, toaster, blanket]
  letter: [B, D, J, K, M, Q, R, T]
  um: ["um,", "uh,", "well,"]

  # The renderer draws from these four by itself.
  caller_backchannel: [Mm-hm., Uh-huh., Okay., Right., Yeah., I see., Sure.]
  agent_backchannel: [Mm-hm., Uh-huh., Okay.]
  false_start: ["So, I", "Okay, so", "And then"]
  background: [Dinner is ready., "Where are my keys?", Shut the door., "Who is that?", The bus is here., "Next, please."]
