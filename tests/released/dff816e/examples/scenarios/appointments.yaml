format_version: 1
scripts:
  dentist-move: |
    agent: Maple Dental, how can I help you today?
    caller open_request: I need to move my <mid?> {appointment|cleaning|check-up}. <more> {Something came up at work|I'll be out of town}.
    agent: I can do that. <ack> Which day would suit you better?
    caller date: {Let me check|Let me look at my calendar}, <think> maybe {day} <mid?> {morning|afternoon}.
    agent: Shall I book you in at {hour}?
    caller confirm: {Yes|Perfect|Please}.
    agent: Done. See you on {day}.

  clinic-birth-date: |
    agent uninterruptible: This call is recorded for your safety. <ack> What is your date of birth?
    caller date: It's the {nth} of <mid?> {month}, <digits> nineteen {eighty|ninety|seventy} {two|four|seven}.
    agent: Thank you. And what are you calling about?
    caller open_request: I had a blood test on {day}, and <mid> I was wondering if <mid?> the results are back.
    agent: They are. When can a nurse call you?
    caller date: Any time after <mid> {hour}. <more?> I'm at home all day.
    agent: I'll pass that on. Goodbye.

  vet-visit: |
    agent: Hello, this is the {town} animal clinic.
    caller open_request: My {dog|cat|rabbit} has stopped eating. <more> It started on, {um} <think> {day}, I think.
    agent: Our next routine visit is in <cut> about two weeks, on the {nth} of {month}.
    caller date: No, that's far too late. <more?> It has to be today. <refusal>
    agent: Understood. Can you come at {hour}?
    caller confirm: {Yes|Absolutely|Definitely}.
    agent: We will be ready for you.

  haircut: |
    agent: Good morning. Would you like a cut or a color?
    caller choice: Just a cut, <mid?> and maybe a <mid> {quick wash|blow dry}.
    agent: I have {day} at {hour}, <ack> or any time on Sunday afternoon.
    caller date: Hmm, <think> Sunday might work, or <trail> maybe the week after.
    agent: Shall I hold Sunday for you?
    caller confirm: {Yes, go ahead|Yes, please do}.
    agent: It's held under your number.

  garage-service: |
    agent: {town} Motors. What does your car need?
    caller open_request: There's a sort of <mid> {grinding|rattling|squeaking} noise when I brake. <more?> Mostly in the morning.
    agent: We should look at that <cough> soon. What is the plate number?
    caller reference_number: It's {letter} {2}, <digits> {um} <think?> {3}.
    agent: Thanks. Will you wait, or leave it with us?
    caller choice: I'll leave it there, <mid> and walk to work.
    agent: Then bring it in on {day}, before noon.

  eye-test: |
    agent: You are due for an eye test. Would you like to book one?
    caller confirm: {Yes|Sure|Okay}.
    agent: Which date did you have in mind?
    caller date: {One second|Hold on}, <think> I could do the <mid> {nth} of {month}. <more?> After lunch, if possible.
    agent: That's free. Please bring your glasses, <ack> and a list of your medicines. Do you wear lenses?
    caller confirm: Only for <mid> {sports|driving}.
    agent: Then bring those too.

  plumber: |
    agent: Repairs line. Tell me what has gone wrong.
    caller open_request: Water is coming through the <mid> {kitchen|bathroom|bedroom} ceiling. <more> I've turned it off at the wall.
    agent: An engineer could visit you on <cut> {day} next week, between eight and one.
    caller open_request: Sorry, can't anyone come <mid?> {sooner than that|this evening}?
    agent: I will mark it as urgent. What's your house number?
    caller reference_number: {2}, <digits> {1}. <more> It's the one with the {red|green} door.
    agent: Expect a call within the hour.

  table-booking: |
    agent: Thanks for calling the Olive Tree. How many are coming?
    caller choice: There will be, {um} <think> {five|six|eight} of us. <more> Plus a baby.
    agent: Lovely. And which evening?
    caller date: This {day}, around <mid?> {seven|eight} thirty. <clash> If you have it, that is.
    agent: We do. Indoors or outdoors?
    caller choice: {Indoors|Outdoors}.
    agent: Your table is booked.
