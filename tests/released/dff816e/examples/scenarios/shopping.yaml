format_version: 1
scripts:
  missing-parcel: |
    agent: Hello, you've reached the delivery team.
    caller open_request: I ordered a {item} last week, and <mid> it still hasn't come.
    agent: Sorry about that. What is the order number?
    caller reference_number: It says {3}, <digits> {3}, <digits> and then {2}.
    agent: It left our depot today, <ack> so it should be with you by {day}. Will you be in?
    caller confirm: I should be. <clash> If not, try <mid?> next door.
    agent: I'll tell the driver.

  return-item: |
    agent: What would you like to return?
    caller open_request: The {item} I bought. <more> It arrived with a <mid?> {big scratch|piece missing}.
    agent: I can offer you store credit, which <cut> you can spend at any time in the next twelve months.
    caller choice: I'd rather have my money back. <refusal>
    agent: Certainly. Where should I send the label?
    caller email: {first}, <email> at example dot com.
    agent: It's in your inbox now. The refund will take three working days.

  pizza-order: |
    agent: Hi there. What can I get you tonight?
    caller choice: One large {mushroom|cheese|pepperoni} pizza, and, {um} <think> a garlic bread. <more> Oh, and two lemonades.
    agent: Is that for pickup or delivery?
    caller choice: {Pickup|Delivery}.
    agent: That comes to twenty dollars, <ack> and it will take about half an hour.
    caller confirm: {Great|Thanks|Fine}.
    agent: Enjoy your evening, goodbye.

  gift-card: |
    agent: Please read me the code on your gift card.
    caller reference_number: {letter} {2}, <digits> {3}, <digits?> sorry, <think> it's hard to read, {2}.
    agent: There are fifteen dollars left. <cough> Do you want to use them today?
    caller confirm: Not today. <clash> I only wanted to check. <refusal>
    agent: No problem. Can I help with anything else?
    caller open_request: Does it run out <mid> at some point?
    agent: No, the card does not expire.

  change-address: |
    agent: How can I help with your order?
    caller open_request: I gave you my old address by mistake. <more> We moved in {month}.
    agent: I can fix that. What is the new one?
    caller open_request: It's {twelve|forty|nineteen} <mid?> {Station|Orchard|Mill} Road, <mid> in {town}.
    agent: I've told the driver. <ack> Shall I keep it for future orders too?
    caller confirm: Yes, please. <more> You can delete the other one.
    agent: That's all done for you.

  stock-check: |
    agent: {town} store, what are you looking for?
    caller open_request: Do you still have that {item} in <mid> {dark green|light blue|black}?
    agent: That one is sold out, but we have <cut> it in white, in gray, and in a very nice red.
    caller open_request: When will it be back in stock?
    agent: Next month. I can email you.
    caller email: Sure, it's {first} {2}, <email> at example <email?> dot com.
    agent: Thanks, I'll let you know.

  cancel-box: |
    agent: Welcome back. What can I do for you?
    caller open_request: I'd like to cancel my <mid?> {vegetable|coffee|book} box. <more> We just don't use it enough.
    agent: Before you go, I can give you <cut> half price on your next three deliveries, with free shipping.
    caller choice: No, please just cancel it. <refusal>
    agent: Are you sure about that?
    caller confirm: {Yes|Positive|Completely}.
    agent: It's cancelled as of today. We are sorry to see you go, and thank you for being with us.

  warranty: |
    agent: When did you buy the {item}?
    caller date: Oh, {um} <think> some time in {month}. <more> It was a present, so I'm not really <trail> sure about the day.
    agent: That's close enough. <ack> Is there a serial number on the label?
    caller reference_number: Yes, {3}, <digits> {4}.
    agent: It's still covered. Repair, or replacement?
    caller choice: I'd like a <mid> new one, please.
    agent: We'll send it out on {day}.
