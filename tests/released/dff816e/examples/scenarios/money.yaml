format_version: 1
scripts:
  lost-card: |
    agent: Card services. How can I help?
    caller open_request: I think I left my card <mid> {on the train|in a taxi|at the gym}.
    agent: I'll freeze it now. <cough> What are the last eight digits?
    caller reference_number: {4}, <digits> {2}, <digits?> {2}.
    agent: Do you want a new one sent out?
    caller confirm: {Yes|Please}.
    agent: It should reach you by {day}. Thanks for calling.

  balance: |
    agent uninterruptible: Never share your password with anyone. <ack> Please say your account number.
    caller reference_number: Hang on, <think> it's {3}, <digits> {3}, <digits> {2}.
    agent: Thank you. You can hear your balance, <cut> make a payment, order a statement, or report a problem.
    caller choice: Just the balance, please.
    agent: You have {two|four|six} hundred dollars. Anything else?
    caller open_request: Has my <mid?> salary come in yet?
    agent: Yes, it arrived on {day}.

  disputed-charge: |
    agent: What would you like to ask about your statement?
    caller open_request: There's a charge for <mid> {forty|sixty|ninety} dollars that I don't recognize. <more?> It's from some shop in {town}.
    agent: Could someone in your family <cut> have used the card without telling you about it?
    caller confirm: No, nobody else has it. <more> I live on my own. <refusal>
    agent: Then I will open a dispute. When did you notice it?
    caller date: It was, {um} <think> on {day} night.
    agent: Thanks. We'll write to you soon.

  loan-offer: |
    agent: You may qualify for a personal loan <ack> at a lower rate. Are you interested?
    caller confirm: {No, thank you|Not really, no|No, I'm not}. <refusal>
    agent: Of course. Is there anything else?
    caller open_request: Actually, yes. <more> I wanted to change the <mid> day that my <mid?> {rent|mortgage} goes out.
    agent: Which day of the month?
    caller date: The {nth}.
    agent: That's changed from next month.

  transfer: |
    agent: Who would you like to pay?
    caller open_request: My {sister|landlord|neighbor}, {first} {last}. <more> It should be, {um} <think> {eighty|fifty|thirty} dollars.
    agent: Should that come from checking or savings?
    caller choice: {Checking|Savings}.
    agent uninterruptible: Once it is sent, <ack> this payment cannot be reversed. Do you agree?
    caller confirm: Yes, <mid?> I agree.
    agent: The money is on its way.

  insurance-claim: |
    agent: Claims desk. Do you have your policy number?
    caller reference_number: {It's here somewhere|Let me find the letter}. <think> Okay, {letter} {3}, <digits> {3}.
    agent: Found it. When did the damage happen?
    caller date: It was during the <mid?> storm, so it must have been <trail> some time last week.
    agent: A rough date is fine. <ack> Where can I send the claim form?
    caller email: To {last}, <email> at example dot com.
    agent: I've just sent it.

  statement-email: |
    agent: Where should we send your statements?
    caller email: Send them to {first} dot {last}, <email> at example, <email?> dot com.
    agent: Would you also like to get <cut> news about our savings accounts and special offers?
    caller confirm: No, I don't want any of that. <more> Only the statements. <refusal>
    agent: Understood. Monthly, or once a year?
    caller choice: Hmm, <think> monthly, I suppose.
    agent: The first one will arrive in {month}.

  late-bill: |
    agent: Our records show an unpaid bill. <cough> Would you like to pay it now?
    caller confirm: I can't pay it today. <more> I don't get paid until <mid?> the {nth}. <refusal>
    agent: We could split it in two, or move the date.
    caller choice: Let me think. <think> Moving the date would be {easier|better for me}.
    agent: All right. Does the end of the month work?
    caller confirm: {Yes|Perfect|Thanks}.
    agent: Good. There will be no late fee.
