format_version: 1
scripts:
  flight-change: |
    agent: Please tell me your booking code.
    caller reference_number: It's {letter} {2}, <digits> {3}.
    agent: I see a flight on {day}, leaving at <cut> six in the morning and arriving just before noon.
    caller open_request: That's the one I want to change. <more> Is there anything <mid?> later in the day?
    agent: There's one at {hour}. Will that do?
    caller confirm: {Yes|Perfect|Great}.
    agent: Your new ticket is ready. Have a pleasant flight.

  hotel-room: |
    agent: Harbor Hotel. When will you be arriving?
    caller date: On the {nth} of {month}, for <mid> {two|three|four} nights.
    agent: We have a garden room, <ack> or a larger one with a view of the sea.
    caller choice: That's a hard one. <think> I'll take the <mid?> garden room. <clash> As long as it's quiet.
    agent: It's very quiet. Would you like breakfast?
    caller confirm: {Yes|Please|Definitely}.
    agent: We look forward to your stay.

  taxi: |
    agent: City Cabs, where are you going?
    caller open_request: To the {station|airport|hospital} in {town}. <more> I have two big suitcases.
    agent: I'll send a larger car. <cough> What number can the driver call?
    caller reference_number: Five five five, <digits> zero one, <digits> {2}.
    agent: Do you need it right away?
    caller confirm: {Yes|Please}.
    agent: It's ten minutes away.

  train-refund: |
    agent: Was your train delayed or cancelled?
    caller choice: {Delayed|Cancelled}.
    agent: Under our passenger charter, any <cut> claim must be made in writing within twenty-eight days.
    caller open_request: I already wrote to you about it, <mid> back in {month}. <more> Nobody ever answered.
    agent: I apologize. What is your email?
    caller email: It's {last}, <email> underscore {first}, <email?> at example dot com.
    agent: I'll reply to you today.

  broadband-down: |
    agent: Technical support. What seems to be the trouble?
    caller open_request: My internet keeps <mid> dropping out. <more?> It's been like this since {day}.
    agent: Look at the front of the router, <ack> and tell me the color of the light.
    caller choice: {Just a moment|Let me go and look}. <think> It's {orange|red}, <mid?> and it's blinking.
    agent: That's a fault on our side. Shall I text you when it's fixed?
    caller confirm: Yes, do. <more> I work from home.
    agent: I've reported it as urgent.

  meter-reading: |
    agent: Go ahead with your meter reading.
    caller reference_number: Let me get a light. <think> Right, {2}, <digits> {3}.
    agent: Thanks. Did you know that a smart <cut> meter would send us these readings automatically, every day?
    caller choice: I've told you before, <mid?> I don't want one. <refusal>
    agent: I'll make a note. When did you last send a reading?
    caller date: That would have been in, {um} <think> {month}.
    agent: Thank you. Your bill will follow.

  password-reset: |
    agent: Which email address do you sign in with?
    caller email: I think it's, {um} <think> {first} {last}, <email> at example dot com.
    agent: I've sent you a code. <ack> Please read it out when it arrives.
    caller reference_number: Here it is. <more?> {3}, <digits> {3}.
    agent: That matches. Can you see the reset page?
    caller confirm: It's still loading. <think> Yes, there it is.
    agent: You can choose a new password now.

  survey: |
    agent: Do you have a minute for a short survey?
    caller confirm: {Okay|Sure|Yes}.
    agent: How was your visit on {day}?
    caller open_request: The staff were very <mid> {friendly|helpful}. <more> The wait was a bit, you know, <trail> longer than I hoped.
    agent: Thanks for telling us. <cough> May we have your address for a prize draw?
    caller confirm: No, <mid?> I'd prefer not to say. <refusal>
    agent: That's fine. Have a good day.
